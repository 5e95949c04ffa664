"""Each function waits in the way that its name says."""
import concurrent.futures
import contextlib
import queue
import socket
import subprocess
import threading
import time

WAIT = 0.15


def lock_of_lock():
    with (lock := threading.Lock()):
        lock.acquire(timeout=WAIT)


def lock_of_rlock():
    lock = threading.RLock()
    holder = threading.Thread(target=lock.acquire)
    holder.start()
    holder.join()
    lock.acquire(timeout=WAIT)


def condition_of_event():
    threading.Event().wait(WAIT)


def condition_of_queue():
    with contextlib.suppress(queue.Empty):
        queue.Queue().get(timeout=WAIT)


def condition_of_future():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(time.sleep, WAIT).result()


def condition_of_join():
    thread = threading.Thread(target=time.sleep, args=[WAIT])
    thread.start()
    thread.join()


def sleep_of_time():
    time.sleep(WAIT)


def network_of_socket():
    near, far = socket.socketpair()
    threading.Timer(WAIT, far.close).start()
    near.recv(1)


def child_of_run():
    subprocess.run(["sleep", str(WAIT)], check=True)


time.sleep(0.3)
for wait in (lock_of_lock, lock_of_rlock, condition_of_event, condition_of_queue, condition_of_future,
             condition_of_join, sleep_of_time, network_of_socket, child_of_run):
    wait()
time.sleep(0.3)
