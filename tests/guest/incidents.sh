#!/bin/bash
# In the plain guest, on the whole system: incidents while every switch is watched, and while switches are sampled.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
mount -t cgroup2 none /sys/fs/cgroup
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/limited
# A real-time kernel has no CPU limits.
limit=/sys/fs/cgroup/limited/cpu.max
[ ! -e $limit ] || echo 20000 100000 >$limit
busybox ip link set lo up
cp /usr/local/bin/waits /run/

# Runs a case under its own name, and saves what it has lost.
suffer() {
    cp /usr/local/bin/incidents "/run/$1-$2"
    "/run/$1-$2" "$2" "$seconds" >"$1-$2.ns"
}
suffer_all() {
    complete_answer offcpu >/dev/null
    suffer "$1" lock &
    local lock=$!
    suffer "$1" upstream
    wait $lock
    (echo 0 >/sys/fs/cgroup/limited/cgroup.procs && suffer "$1" busy)
}
save() {
    complete_answer offcpu >/dev/null
    profctl report waits --format json >"$1.json"
    profctl status --format json >"$1-status.json"
}

# Everything is slower under emulation, and so a larger budget stands for the default one.
profd --config /dev/null --db /run/history --cpu-budget 25% --debug-dir /run/none 2>>profd.log &
daemon=$!
until profctl status >/dev/null 2>&1; do
    kill -0 "$daemon"
    sleep 0.5
done
seconds=4
suffer_all calm
save calm

taskset -c 1 /run/waits pingpong 600000 &
pingpong=$!
until profctl status | grep -q 'are sampled'; do sleep 2; done
/run/waits timer 100 12 >ticker.count &
ticker=$!
seconds=12 # for enough looks
suffer_all busy
wait $ticker
kill $pingpong
complete_answer 'wakeups{thread="ticker"}' --by cause >ticker.json
save busy
stop
[ ! -e $limit ] || touch has-limit
dmesg >dmesg.txt
