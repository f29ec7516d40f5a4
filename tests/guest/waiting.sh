#!/bin/bash
# In the plain guest, which is otherwise idle: wakeups, waits and the quiet setting, on the whole system.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
mount -t cgroup2 none /sys/fs/cgroup
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/jobs
echo $$ >/sys/fs/cgroup/jobs/cgroup.procs
mount -t tracefs none /sys/kernel/tracing
cp /usr/local/bin/waits /run/

start() {
    profd --config /dev/null --db "/run/$1" --cpu-budget off --debug-dir /run/none "${@:2}" 2>>profd.log &
    daemon=$!
    until profctl status >/dev/null 2>&1; do
        kill -0 "$daemon"
        sleep 0.5
    done
    complete_answer wakeups >/dev/null
}
ask() {
    complete_answer "${@:2}" >"$1.json"
}
# The kernel's own count of the times that a CPU leaves its idle state, in so many seconds, after so many to settle. It
# starts no program meanwhile, which would give profd work.
mkfifo /run/never
idle_exits() {
    local tracing=/sys/kernel/tracing
    echo >$tracing/trace
    echo 'state == 4294967295' >$tracing/events/power/cpu_idle/filter
    echo 1 >$tracing/events/power/cpu_idle/enable
    read -rt "$2" <>/run/never || true
    echo begin >$tracing/trace_marker
    read -rt "$1" <>/run/never || true
    echo end >$tracing/trace_marker
    echo 0 >$tracing/events/power/cpu_idle/enable
    sed -n '/: begin$/,/: end$/p' $tracing/trace | grep -c cpu_idle
}

start history --sources cpu,wakeups,offcpu,power --window 1s
/run/waits parked 1 < <(sleep 600) >/dev/null &
parked=$!
/run/waits timer 20 1
complete_answer wakeups >/dev/null
began=$EPOCHSECONDS
/run/waits timer 100 5 >ticker.count
ask ticker 'wakeups{thread="ticker"}' --by pid,cause,waker,idle
profctl report wakeups '{thread="ticker"}' --since $((began + 2)) --until $((began + 4)) --format json >ticker-report.json

/run/waits wake 60
ask wakers 'wakers{thread=~"by-.*",waker="producer"}'
/run/waits timerfd 200
ask timers 'timers{waker="timerfd_tmrproc"}'
# The brief ones are right to within a period, 53 ms, so they must add up to many of those.
/run/waits sleeps 1500 200 20000 >sleeps.ns
ask offcpu 'offcpu{comm="waits"}'
/run/waits pingpong 1000 >pingpong.count
ask pong 'wakeups{thread="pong"}' --by idle

# Each read of the uncached share waits for the device's interrupt.
cp /usr/bin/dd /run/reader
head -c 100000 /dev/zero >zeros
busybox time -f %w -o reader.count /run/reader if=zeros of=/dev/null bs=1000 iflag=direct
ask reader 'wakers{comm="reader"}' --by cause,waker
busybox ip link set lo up
/run/waits network 30
ask receiver 'wakers{thread="receiver"}' --by cause
profctl report tasks --since 5s --format json >tasks.json
profctl status --format json >status.json
kill "$parked"
stop

[ "$(uname -r | cut -d. -f2)-$(uname -m)" = 1-x86_64 ] || exit 0
idle_exits 20 2 >before.exits
start loud
idle_exits 4 0.1 >loud.exits
profctl status --format json >loud.json
stop
start quiet --quiet on
idle_exits 30 15 >quiet.exits
cp /usr/local/bin/split /run/
/run/split 3 >split.seconds
ask split '{comm="split"}'
profctl status --format json >quiet.json
stop
idle_exits 20 2 >after.exits
