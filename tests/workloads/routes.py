"""Python whose call paths are known. Usage: CASE SECONDS"""
import os
import sys
import threading
import time
import zlib

TEXT = bytes(range(256)) * 40 + os.urandom(20000)


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def light():
    spin(0.01)


def heavy():
    spin(0.03)  # the heavy line


class Shape:
    def __init__(self):
        spin(0.01)

    @property
    def area(self):
        spin(0.01)


def produce():
    while True:
        spin(0.01)
        yield


def compare(_):
    spin(0.005)
    return 0


def größe():
    spin(0.01)


def 大小():
    spin(0.01)


def pure():
    light()
    heavy()


def kinds(produced=produce()):
    Shape().area
    next(produced)
    sorted([1, 2], key=compare)
    größe()
    大小()


def pack():
    for _ in range(10):
        zlib.compress(TEXT, 9)


def packing():
    pack()
    light()


def all_kinds():
    kinds()
    pure()
    pack()


def descend(depth):
    return descend(depth - 1) if depth else spin(0.05)


def deep():
    descend(300)


def endless():
    sys.setrecursionlimit(5000)
    descend(1500)


def in_thread(work):
    for _ in range(10):
        work()


def threads():
    started = [threading.Thread(target=in_thread, args=(work,)) for work in (light, heavy, pack)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def remade():
    """The two functions take turns at the same addresses, and each is the only caller of its own."""
    for name, callee in (("made_a", "light"), ("made_b", "größe")):
        scope = {"light": light, "größe": größe}
        exec(f"def {name}():\n    {callee}()", scope)
        scope.pop(name)()


def nap():
    time.sleep(0.02)


def parked():
    print("ready", flush=True)
    sys.stdin.readline()


def allocate():
    for _ in range(20):
        bytearray(1 << 20)
    nap()


def main():
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        globals()[sys.argv[1]]()


main()
