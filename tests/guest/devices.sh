#!/bin/bash
# In the plain guest: profd as installed polls an Adreno that is a real device node, and a Mali through the shim.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/usr/local/. /usr/local/
cp -r stage/adreno stage/mali /run/
cp -r /run/mali/sys/class/misc /run/adreno/sys/class/
modprobe cuse

# A plan's first line for a name is the one that holds.
plan() {
    { echo "$2"; cat "/run/$1/plan"; } >/run/plan
    mv /run/plan "/run/$1/plan"
}
await() {
    until "${@:2}" >/run/answer 2>&1 && grep -q "$1" /run/answer; do
        kill -0 "$daemon"
        sleep 0.5
    done
}

plan adreno 'kgsl.taken.10 23'
/run/adreno/kgsl_cuse &
daemon=$!
await kgsl-3d0 ls /dev/kgsl-3d0

LD_PRELOAD=/run/mali/shim.so profd --config /dev/null --db /run/history --cpu-budget off --sources gpu \
    --sysfs /run/adreno/sys --gpu-frequency 5 --gpu-counter SP_BUSY_CYCLES --gpu-counter SP_ICL1_MISSES \
    --gpu-counter TRIANGLES 2>profd.log &
daemon=$!
await gpu_busy_cycles profctl counters '{device="mali0"}'
sleep 3
profctl counters --format json >counters.json
profctl report gpu --format json >report.json
profctl status --format json >status.json

plan adreno 'kgsl.closed 1'
plan mali 'mali.dump_errno 5'
await 'mali0: its counters' profctl status
await perfcounter profctl status
profctl status --format json >faults.json
stop
cp /run/adreno/log adreno.log
