#!/bin/bash
# In the arm64 guest: runs each line of ./cases, a name and then a command, under one profd on the whole system.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
grep -m1 Features /proc/cpuinfo >features.txt
mount -t cgroup2 none /sys/fs/cgroup
profd --config /dev/null --db /run/history --sources cpu --frequency 199 --window 1s --cpu-budget off \
    --debug-dir /run/none 2>profd.log &
daemon=$!
until profctl status >/dev/null 2>&1; do
    kill -0 "$daemon"
    sleep 0.5
done
warm_up
while read -r name command; do
    mkdir "/sys/fs/cgroup/$name"
    bash -c "echo 0 >/sys/fs/cgroup/$name/cgroup.procs; exec $command" </dev/null >"$name.out" 2>&1 || true
    complete_answer "{cgroup=\"/$name\"}" --since 1h >"$name.json"
done <cases
profctl status --format json >status.json
stop
