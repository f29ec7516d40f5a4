"""Small files of other profilers, with their right answers: by comm, thread and stack, with lines."""
import json

FOLDED = "main;café;read_[k] 3\nmain;libfoo.so+0x1a20 4\n[truncated];a b 2\nmain;café;read_[k] 1\n"

PERF_SCRIPT = """\
# captured on: Fri Dec 25 03:12:00 2026
Web Thread 2  100/101 [001]  5000.000100:    1000000 cpu-clock:ppp:
\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])
\t    7f0000001000 ns::café(int, char const*) const+0x1f (/opt/a (b)/libx.so (deleted))
  x.cc:12
\t          401000 _ZN2ns4mainEv+0x4 (/usr/bin/web)

dd  200/200 [000]  5001.500100:     500000 cpu-clock:ppp:
\t          401000 [unknown] (/usr/bin/dd)
\t          401234 main+0x4 (/usr/bin/dd)

"""

DTRACE = """\
dtrace: description 'profile-997 ' matched 1 probe
CPU     ID                    FUNCTION:NAME
  0  64091                        :tick-60s

  web
              genunix`read+0x20

              libc.so.1`café+0x7
              web`Matrix::operator+(Matrix const&)+0x1f
              0x104d08831
                7

              web`main
                2
"""

INSTRUMENTS = """\
Weight\tSelf Weight\t\tSymbol Name
1.50 s  100.0%\t0 s\t \tweb (123)
1.50 s  100.0%\t0 s\t \t Main Thread  0x1a2b
1.50 s  100.0%\t250.00 ms\t \t  main
1.25 s   83.3%\t1.20 s\t \t   café(int)
49.50 ms    3.3%\t49.50 ms\t \t    s
500.00 µs    0.0%\t500.00 µs\t \t    min
"""

SAMPLE = """\
Analysis of sampling web (pid 123) every 2 milliseconds
Process:         web [123]

Call graph:
    10 Thread_1   DispatchQueue_1: com.apple.main-thread  (serial)
    + 10 main  (in web) + 41  [0x10384b549]  main.c:7
    +   6 café  (in web) + 1,5,...  [0x10384b549,0x10384b54d,...]
    +   ! 1 ???  (in libx.dylib)  load address 0x1000 + 0x20  [0x1020]
    +   3 read  (in libsystem_kernel.dylib) + 10  [0x7fff739069de]
    10 Thread_2: worker
      10 wait  (in web) + 4  [0x10384b000]

Total number in stack (recursive counted multiple, when >=5):
"""

CALLGRIND = """\
# callgrind format
cmd: /usr/bin/web --fast
positions: instr line
events: Ir Dr
summary: 100 9

ob=(1) /usr/bin/web
fl=(1) main.c
fn=(1) main
0x1000 10 20 1
cfi=(2) x.c
cfn=(2) café
calls=2 0x2000 5
+4 +1 80 8
jump=1 +9 +9
* *

fl=(2)
fn=(2)
0x2000 5 50
fi=(3) x.h
+2 -2 30 8

totals: 100 9
"""

ESP32_REPORT = """\
Analysing sprof.out
Cores: 2
Resolving Symbols...
main main.c:10   -> Motor::café(int, int) motor.cc:20 : 30 3000 300
Motor::café(int, int) motor.cc:20 -> 0x4000bd83 ??:0 : 5 500 50
Generating callgrind.sprof
Done
"""

FREERTOS = "café task\t300\t\t30,0%\nIDLE     \t695\t\t69%\nTmr Svc  \t5\t\t<1%\n"

CPUPROFILE = json.dumps({
    "nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
              {"id": 2, "callFrame": {"functionName": "", "url": "http://a/b.js", "lineNumber": 0}, "children": [3]},
              {"id": 3, "callFrame": {"functionName": "café", "url": "b.js", "lineNumber": 4}}],
    "startTime": 1000, "endTime": 1400, "samples": [2, 3, 3], "timeDeltas": [100, 250, -50]},
    ensure_ascii=False, indent=1) + "\n"

BPFTRACE = """\
Attaching 1 probe...
^C

@[, , swapper/0]: 2
@[
    vfs_read+16
    entry_SYSCALL_64_after_hwframe+110
,
    café(int)+18
    0x401234
, web]: 5
"""

SPEEDSCOPE = json.dumps({
    "profiles": [{"type": "sampled", "name": "a", "samples": [[0, 1], [0], [0, 1]], "weights": [0.01, 0.02, 0.01],
                  "unit": "seconds"},
                 {"type": "evented", "name": "b", "unit": "milliseconds", "startValue": 0, "endValue": 12, "events": [
                     {"type": "O", "frame": 0, "at": 1}, {"type": "O", "frame": 1, "at": 2},
                     {"at": 4.5, "type": "C", "frame": 1}, {"type": "C", "frame": 0, "at": 10}]}],
    "shared": {"frames": [{"name": "main", "file": None}, {"name": "café", "file": "b.py", "line": 5}]},
    "$schema": "https://www.speedscope.app/file-format-schema.json"}, ensure_ascii=False, indent=1) + "\n"

HEAPPROFILE = json.dumps({
    "head": {"callFrame": {"functionName": "(root)"}, "selfSize": 0, "id": 1, "children": [
        {"callFrame": {"functionName": "load", "url": "a.js", "lineNumber": 2.0}, "selfSize": 512, "id": 2,
         "children": [
             {"callFrame": {"functionName": "fill"}, "selfSize": 8192, "id": 3, "children": []}]}]},
    "samples": [{"size": 512, "nodeId": 2}, {"size": 4096, "nodeId": 3}, {"size": 4096, "nodeId": 3}]})

NOBODY = "[no comm];[no thread];"
FILES = {
    "folded": (FOLDED, {NOBODY + "main;café;read_[k]": 4, NOBODY + "main;libfoo.so+0x1a20": 4,
                        NOBODY + "[truncated];a b": 2}),
    "perf-script": (PERF_SCRIPT, {"Web Thread 2;Web Thread 2;ns::main;ns::café x.cc:12;vfs_read_[k]": 1000000,
                                  "dd;dd;main;dd": 500000}),
    "dtrace": (DTRACE, {NOBODY + "0x104d08831;Matrix::operator+;café;read": 7, NOBODY + "main": 2}),
    "bpftrace": (BPFTRACE, {NOBODY + "0x401234;café;entry_SYSCALL_64_after_hwframe_[k];vfs_read_[k]": 5,
                            NOBODY + "[unknown]": 2}),
    "speedscope": (SPEEDSCOPE, {NOBODY + "main": 26500000, NOBODY + "main;café b.py:5": 22500000}),
    "instruments": (INSTRUMENTS, {"web;Main Thread;main": 250000000, "web;Main Thread;main;café": 1200000000,
                                  "web;Main Thread;main;café;s": 49500000, "web;Main Thread;main;café;min": 500000}),
    "sample": (SAMPLE, {"web;com.apple.main-thread;main main.c:7" + rest: value for rest, value in
                        {"": 1, ";café": 5, ";café;libx.dylib": 1, ";read": 3}.items()} | {"web;worker;wait": 10}),
    "callgrind": (CALLGRIND, {"web;[no thread];[estimated];main main.c:" + rest: value for rest, value in
                              {"10": 20, "11;café x.c:5": 50, "11;café x.h:3": 30}.items()}),
    "esp32-report": (ESP32_REPORT, {NOBODY + "[estimated];main main.c:10;Motor::café motor.cc:20" + rest: value
                                    for rest, value in {"": 25, ";0x4000bd83": 5}.items()}),
    "freertos": (FREERTOS, {f"FreeRTOS;{task};{task}": time
                            for task, time in {"café task": 300, "IDLE": 695, "Tmr Svc": 5}.items()}),
    "chrome": (CPUPROFILE, {NOBODY + "(anonymous b.js:1) b.js:1": 100000,
                            NOBODY + "(anonymous b.js:1) b.js:1;café b.js:5": 250000}),
}
