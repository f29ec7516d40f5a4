"""Leaks 200 MiB beside ten times as much churn, prints the bytes that it has kept, and is killed."""
import mmap
import os
import signal
import time

PIECE = 1 << 18
sessions = []


def remember_session():
    sessions.append(b"x" * PIECE)


def temp_buffer():
    with mmap.mmap(-1, 10 * PIECE, mmap.MAP_PRIVATE) as pages:
        pages[::4096] = bytes(10 * PIECE // 4096)


for _ in range(800):
    temp_buffer()
    remember_session()
    time.sleep(0.006)
print(len(sessions) * PIECE, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
