"""Python that keeps making functions. Usage: SERVICE CASE SECONDS"""
import sys
import time
from pathlib import Path


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def run_chain(number, length, table_bytes=0):
    """Runs new functions, each of which calls the next."""
    scope = {"spin": spin}
    callee = "spin"
    for link in range(length):
        name = f"made_{number}_{link}"
        exec(f"def {name}(seconds): {callee}(seconds)", scope)
        code = scope[name].__code__
        scope[name].__code__ = code.replace(co_linetable=code.co_linetable + bytes(table_bytes))
        callee = name
    scope[callee](0.003)


def many(number):
    run_chain(number, 20)


def bulky(number):
    run_chain(number, 40, 8000)


def modest(_):
    run_chain("modestly", 1)


Path("/proc/self/comm").write_text(sys.argv[1])
rounds = 0
while time.thread_time() < float(sys.argv[3]):
    globals()[sys.argv[2]](rounds)
    rounds += 1
