#!/bin/bash
# Starts profd on a scratch store, scoped to a small workload, asks it what used the CPU, and stops it.
set -euo pipefail
build=${1:?the build directory}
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

"$build/workloads/split" 60 0.05 >/dev/null &
started+=($!)
"$build/profd" --config /dev/null --db "$scratch/store" --pid "${started[0]}" --frequency 499 --cpu-budget off &
started+=($!)
sleep 4

echo
echo '$ profctl query --since 3s --limit 8'
"$build/profctl" query --since 3s --limit 8
echo
echo "\$ profctl query --since 3s -o $build/demo.html"
"$build/profctl" query --since 3s -o "$build/demo.html"
echo
echo "The workload spends 50%, 30% and 20% of its time in parse, compress and checksum."
echo "Its flame graph is in $build/demo.html."
