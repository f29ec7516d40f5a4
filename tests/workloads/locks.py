"""For so many seconds, one thread waits for a lock that another holds, beside threads that wait for work."""
import concurrent.futures
import queue
import sys
import threading
import time

prices = threading.Lock()


def reload_prices():
    with prices:
        time.sleep(0.17)


def reload():
    while True:
        time.sleep(0.05)
        reload_prices()


def look_up_price():
    with prices:
        pass


def await_event():
    threading.Event().wait()


def await_job():
    queue.Queue().get()


for target in reload, await_event, await_job:
    threading.Thread(target=target, daemon=True).start()
with concurrent.futures.ThreadPoolExecutor() as pool:
    pool.submit(time.sleep, 0)
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        time.sleep(0.01)
        look_up_price()
