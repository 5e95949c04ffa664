"""Spins in many kinds of call. Before each, prints its own traceback as JSON: [name, line], leaf first.

usage: tour.py SECONDS_FOR_EACH
"""
import asyncio
import json
import os
import sys
import threading
import time


def here():
    frame, callers = sys._getframe(1), []
    while frame:
        if frame.f_code.co_filename == __file__:
            callers.append([getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_lineno])
        frame = frame.f_back
    os.write(1, json.dumps(callers).encode() + b"\n")
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        sum(range(1000))
    return 0


class Shop:
    def __init__(self):
        here()

    @property
    def größe(self):
        def nested():
            return here()
        return nested()

    class Till:
        @staticmethod
        def add(*prices):
            return (len(prices)
                    + here()
                    + 1)


def numbers():
    yield here()


def delegate():
    yield from numbers()


async def fetch():
    await asyncio.sleep(0)
    here()


async def handler():
    await fetch()


def descend(depth):
    return descend(depth - 1) if depth else here()


def in_handler():
    try:
        raise ValueError
    except ValueError:
        here()


def in_greenlets():
    try:
        import greenlet
    except ImportError:
        return

    def resumed():
        greenlet.getcurrent().parent.switch()
        here()
    other = greenlet.greenlet(resumed)
    other.switch()
    other.switch()
    here()


def in_threads():
    threads = [threading.Thread(target=lambda: here(), name="a name longer than the kernel keeps"),
               threading.Thread(target=descend, args=[2], name="second")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_child():
    if os.fork() == 0:
        here()
        os._exit(0)
    os.wait()


Shop().größe
Shop.Till.add(1, 2)
list(delegate())
sorted([1], key=lambda item: [here() for _ in range(item)])
asyncio.run(handler())
descend(300)
in_handler()
in_greenlets()
in_child()
in_threads()
