#!/bin/sh
# For the guests' scripts. Under emulation, making a table or reading names can take longer than a query waits.

# Prints the answer to a query once nothing is missing from it.
complete_answer() {
    until profctl query "$@" --format json >/run/answer 2>/dev/null && ! grep -q 'still being' /run/answer; do
        sleep 1
    done
    cat /run/answer
}

# Has profd read a workload's files, so that the samples of its later runs and copies need not wait for them.
warm_up() {
    cp "/usr/local/bin/$1" /run/warm
    shift
    complete_answer cpu >/dev/null
    /run/warm "$@" >/dev/null
    complete_answer cpu >/dev/null
}
