#!/bin/bash
# In the plain guest, which has no tracefs, no PMU and no cgroup v2: changes the machine under a running profd.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
start() {
    profd --config /dev/null --db "/run/$1" --frequency 49 --window 1s --cpu-budget off --debug-dir /run/none 2>>profd.log &
    daemon=$!
    until profctl status >/dev/null 2>&1; do sleep 0.2; done
    warm_up
}
# Runs the workload under a name, and saves what it used and what profd saw.
measure() {
    cp /usr/local/bin/split "/run/$1"
    taskset -c "$2" "/run/$1" 2 >"$1.seconds"
    complete_answer "{comm=\"$1\"}" --since 0 --until now+9w --by cgroup >"$1.json"
}
cpu1() {
    echo "$1" >/sys/devices/system/cpu/cpu1/online
    sleep 1.5
    profctl status --format json >"$2.status.json"
}

echo 0 >/sys/devices/system/cpu/cpu1/online
start history
profctl status --format json >offline.status.json
cpu1 1 came
measure came 1
cpu1 0 went
cpu1 1 returned
measure returned 1

frames large 4 1000000
complete_answer --focus '^large$' >large.json

modprobe crc32_generic
modprobe tcrypt mode=303 sec=1 alg=crc32 2>/dev/null || true
complete_answer '{comm="modprobe"}' >module.json

profctl status --format json >walker.status.json

cp /usr/bin/python3 /run/snake
complete_answer cpu >/dev/null
PYTHONHOME=/usr /run/snake routes.py pure 6
complete_answer cpu >/dev/null
PYTHONHOME=/usr /run/snake routes.py packing 4
complete_answer '{comm="snake"}' >python.json

profctl record --name probed --sources spans,heap --span probed:leaf -- /usr/local/bin/probed family 2 2>probed.txt
profctl spans '{recording="probed"}' --format json >spans.json
profctl record --name heap --sources heap -- probed every-kind 0
profctl query 'inuse_space{recording="heap"}' --format json >heap.json

# The rest does not depend on the kernel's version.
[ "$(uname -r | cut -d. -f2)" = 1 ] || exit 0
mount -t tmpfs none /sys/fs/cgroup
mkdir /sys/fs/cgroup/pids
mount -t cgroup -o pids none /sys/fs/cgroup/pids
mkdir /sys/fs/cgroup/pids/old.service
(echo $BASHPID >/sys/fs/cgroup/pids/old.service/cgroup.procs && measure v1 0)
profctl record --cgroup /sys/fs/cgroup/pids/old.service 2>v1-scope.txt || true

(sleep 1 && date --set '-1 hour') &
measure backwards 0
(sleep 1 && date --set '+3 hours') &
measure forwards 0

profctl status --format json >end.status.json
stop
profctl --db /run/history query --since 0 --until now+9w --format json >everything.json

echo 2 >/proc/sys/kernel/kptr_restrict
start hidden
measure unnamed 0
profctl query --format json >hidden.json
profctl status >hidden.txt
stop
