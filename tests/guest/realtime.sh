#!/bin/bash
# In the plain guest on a PREEMPT_RT kernel, with CPU 1 isolated: the default sources, and a recording of a command.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
cat /sys/kernel/realtime >realtime.txt

profd --config /dev/null --db /run/history --frequency 49 --cpu-budget off --debug-dir /run/none 2>>profd.log &
daemon=$!
until profctl status >/dev/null 2>&1; do
    kill -0 "$daemon"
    sleep 0.5
done
warm_up

# The kernel's own list of timers tells where profd samples.
sed -n '/^cpu: 0/,/^cpu: 1/p' /proc/timer_list | grep -c perf_swevent_hrtimer >cpu0.timers || true
sed -n '/^cpu: 1/,$p' /proc/timer_list | grep -c perf_swevent_hrtimer >cpu1.timers || true

cp /usr/local/bin/split /run/usual
cp /usr/local/bin/split /run/isolated
/run/usual 2 >usual.seconds
taskset -c 1 /run/isolated 1 >/dev/null
complete_answer '{comm="usual"}' >usual.json
complete_answer '{comm="isolated"}' >isolated.json
taskset -c 1 waits timer 50 2 >/dev/null
complete_answer 'wakeups{thread="ticker"}' >ticker.json

/run/usual 600 &
outsider=$!
profctl record --name chosen --cpus all --frequency 49 -- sh -c 'taskset -c 1 /run/isolated 2 >chosen.seconds; true'
kill "$outsider"
complete_answer '{recording="chosen",comm="isolated"}' >chosen.json
complete_answer '{recording="chosen"}' --by comm >recorded.json
profctl status --format json >status.json
stop
dmesg >dmesg.txt
