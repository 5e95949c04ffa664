"""Makes a function, runs it and frees it, over and over, so that each takes the place of the one before.

Truth: even_N is only called by from_even, and odd_N by from_odd. usage: churn.py SECONDS
"""
import sys
import time


def run(name):
    space = {}
    exec(f"def {name}():\n    for _ in range(20000): pass", space)
    space.pop(name)()


def from_even(number):
    run(f"even_{number}")


def from_odd(number):
    run(f"odd_{number}")


count = 0
while time.process_time() < float(sys.argv[1]):
    count += 1
    (from_odd if count % 2 else from_even)(count)
