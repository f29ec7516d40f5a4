#!/bin/bash
# In the arm64 guest: the unit tests, and the sources that probe.
set -eux
cp -r stage/usr/local/. /usr/local/
for test in /usr/local/tests/test_*; do
    "$test" >>units.txt 2>&1 || echo "${test##*/}" >>failed.txt
done
touch failed.txt

ctl() {
    profctl --db /run/store "$@"
}
# A name, a type of profile, and the arguments of a recording.
record() {
    ctl record --name "$1" "${@:3}" >"$1.out" 2>"$1.txt"
    ctl spans "{recording=\"$1\"}" --format json >"$1.spans.json"
    ctl query "$2{recording=\"$1\"}" --format json >"$1.json"
}
for program in probed probed-signed; do
    record "$program" calls --sources spans --span="$program:"{leaf,descend,branch} -- "$program" calls 300
done
record heap inuse_space --sources heap -- probed every-kind 0
record new inuse_space --sources heap -- throwing
record thrown calls --sources spans --span=throwing:robot::{check,relay} -- throwing
record marks calls --sources spans -- probed marks 10
LD_LIBRARY_PATH=/usr/local/lib record ros2 calls --sources ros2 -- /usr/local/bin/nodes launch arm
