#!/bin/bash
# In the plain guest, on the whole system and with huge pages: OOM kills, and a CPU limit.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
mount -t cgroup2 none /sys/fs/cgroup
echo +cpu +memory +io >/sys/fs/cgroup/cgroup.subtree_control
echo 1 >/proc/sys/vm/overcommit_memory
echo always >/sys/kernel/mm/transparent_hugepage/enabled

# Runs a program as a unit.
in_unit() {
    mkdir -p "/sys/fs/cgroup/$1.service"
    (echo 0 >"/sys/fs/cgroup/$1.service/cgroup.procs" && shift && exec "$@")
}

profd --config /dev/null --db /run/history --cpu-budget off --window 2s --debug-dir /run/none 2>>profd.log &
daemon=$!
until profctl status >/dev/null 2>&1; do
    kill -0 "$daemon"
    sleep 0.5
done
echo -1000 >"/proc/$daemon/oom_score_adj"
leaks leak 20 1 >/dev/null || true
complete_answer touched >/dev/null

mkdir /sys/fs/cgroup/limited.service /sys/fs/cgroup/throttled.service
echo 200M >/sys/fs/cgroup/limited.service/memory.max
in_unit limited leaks huge 400 16 || true
grep thp_fault_alloc /proc/vmstat >huge.txt
in_unit unlimited leaks huge 4000 40 || true
in_unit innocent leaks leak 20 1 >/dev/null || true

mkdir /sys/fs/cgroup/tight.slice /sys/fs/cgroup/tight.slice/{steady,other}.service
echo +memory >/sys/fs/cgroup/tight.slice/cgroup.subtree_control
echo 300M >/sys/fs/cgroup/tight.slice/memory.max
echo 280M >/sys/fs/cgroup/tight.slice/steady.service/memory.max
in_unit tight.slice/steady leaks freed 50 600 &
in_unit tight.slice/other leaks freed 50 600 &
echo 20000 100000 >/sys/fs/cgroup/throttled.service/cpu.max
in_unit throttled incidents busy 8 >/dev/null
cp /sys/fs/cgroup/throttled.service/cpu.stat cpu.stat
cp "/proc/$(cat /sys/fs/cgroup/tight.slice/steady.service/cgroup.procs)/status" steady.txt

complete_answer resident_at_exit --by service_name >last.json
profctl report memory --lines --format json >memory.json
profctl report pressure --format json >pressure.json
profctl ps '{comm="leaks"}' --format json >ps.json
profctl status --format json >status.json
stop
dmesg >dmesg.txt
