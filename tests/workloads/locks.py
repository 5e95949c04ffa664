"""locks.c in Python, for a number of rounds. With "gil", two threads compute, and so wait for each other."""
import sys
import threading
import time

busy_lock = threading.Lock()
go_a, go_b, done = (threading.Semaphore(0) for _ in range(3))
waited = {"wait_for_long": 0, "wait_for_short": 0}


def hold(go, seconds):
    with busy_lock:
        go.release()
        time.sleep(seconds)


def time_to_lock():
    start = time.monotonic()
    with busy_lock:
        return time.monotonic() - start


def hold_long():
    hold(go_a, 0.006)


def hold_short():
    hold(go_b, 0.002)


def wait_for_long():
    waited["wait_for_long"] += time_to_lock()


def wait_for_short():
    waited["wait_for_short"] += time_to_lock()


def compute():
    total = 0
    for number in range(100000):
        total += number


def repeat(*steps):
    for _ in range(int(sys.argv[1])):
        for step in steps:
            step()


plans = [[compute], [compute]] if "gil" in sys.argv else [
    [go_a.acquire, wait_for_long, done.release], [go_b.acquire, wait_for_short, done.release],
    [hold_long, done.acquire, hold_short, done.acquire]]
threads = [threading.Thread(target=repeat, args=plan) for plan in plans]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(*(f"{name} {seconds * 1000} ms" for name, seconds in waited.items()))
