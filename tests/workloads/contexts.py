"""Python that runs in more than one context on one thread. Usage: CASE SECONDS"""
import ctypes
import sys
import time

INNER = """
import time

def in_inner():
    end = time.thread_time() + {seconds}
    while time.thread_time() < end:
        for _ in range(2000):
            pass
"""


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def in_parent():
    spin(0.01)


def in_child():
    spin(0.01)


def as_key(_):
    in_child()


def child(parent):
    while True:
        sorted([0], key=as_key)
        parent.switch()


def start_from_below(started, parent, depth):
    """Through C at each level, so that the native stack above the greenlet is later overwritten."""
    if depth:
        return list(map(start_from_below, [started], [parent], [depth - 1]))
    return started.switch(parent)


def take_turns(seconds, depth):
    import greenlet
    started = greenlet.greenlet(child)
    start_from_below(started, greenlet.getcurrent(), depth)
    for _ in range(int(seconds / 0.02)):
        started.switch()
        in_parent()


def greenlets(seconds):
    take_turns(seconds / 2, 0)
    take_turns(seconds / 2, 3)


def serve(end):
    import gevent
    while time.monotonic() < end:
        spin(0.0002)
        gevent.sleep(0.0001)


def with_gevent(seconds):
    import gevent
    gevent.joinall([gevent.spawn(serve, time.monotonic() + seconds) for _ in range(4)])


def launch(source):
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    if sys.version_info[:2] == (3, 12):
        inner = interpreters.create(isolated=False)
    else:
        inner = interpreters.create(*["legacy"] * (sys.version_info >= (3, 13)))
    failure = interpreters.run_string(inner, source)
    assert not failure, failure
    interpreters.destroy(inner)


def subinterpreter(seconds):
    launch(f"exec(compile({INNER.format(seconds=seconds)!r}, 'inner.py', 'exec'))\nin_inner()")


def beyond_a_copy(seconds, depth=250):
    return list(map(beyond_a_copy, [seconds], [depth - 1])) if depth else subinterpreter(seconds)


def called_back(seconds):
    """Up to 3.11, a callback from the subinterpreter runs in the main one again."""
    callback = ctypes.CFUNCTYPE(None)(lambda: spin(seconds))
    launch(f"import ctypes\nctypes.CFUNCTYPE(None)({ctypes.cast(callback, ctypes.c_void_p).value})()")


class Doomed:
    def __del__(self):
        spin(0.01)


def leave_behind(_):
    doomed = Doomed()  # noqa: F841


def destructors(seconds):
    """Each runs as a function returns to C, when the interpreter's call has no frame left."""
    for _ in range(int(seconds / 0.01)):
        sorted([0], key=leave_behind)


spin(0.2)  # until profd has met the interpreter
globals()[sys.argv[1]](float(sys.argv[2]))
