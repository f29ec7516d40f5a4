#!/bin/bash
# Starts profd on a scratch store, scoped to a few small services. It plants an incident among them, and has it explained.
set -euo pipefail
build=$(realpath "${1:?the build directory}")
if [ "$(id -u)" != 0 ]; then
    echo "Profiling needs root: sudo make demo" >&2
    exit 1
fi

scratch=$(mktemp -d)
started=()
finish() {
    kill "${started[@]}" 2>/dev/null || true
    wait
    rm -rf "$scratch"
}
trap finish EXIT
export PROFD_SOCKET=$scratch/profd.sock
cd "$scratch"

# They all share one CPU, so that the incident has victims on a machine of any size.
cpu=$(grep -Po '^Cpus_allowed_list:\s*\K\d+' /proc/self/status)
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
for name in payments orders search backup; do
    cp "$build/workloads/service" "$name"
done
cp /bin/bash cron

start() {
    taskset -c "$cpu" "$@" &
    started+=($!)
}
start ./payments upstream 0 "$port"
sleep 0.5
start ./orders busy 1 "$port"
start ./search steady 2 "$port"
start ./cron -c 'sleep 16; ./backup backup 6 4; sleep 5'

scope=()
for pid in "${started[@]}"; do
    scope+=(--pid "$pid")
done
"$build/profd" --config /dev/null --db store "${scope[@]}" --window 1s --frequency 99 --cpu-budget off &
started+=($!)
echo "Three services are running. In 16 s a backup starts on their CPU, and runs for 6 s."
sleep 26

echo
echo '$ profctl explain'
"$build/profctl" explain --since 25s
echo
echo "\$ profctl query -o $1/demo.html"
"$build/profctl" query -o "$build/demo.html"
