#!/bin/sh
# For the guests' scripts. Under emulation, making a table or reading names can take longer than a query waits.

# Prints the answer to a query once nothing is missing from it.
complete_answer() {
    while profctl query "$@" --format json >/run/answer 2>/run/remarks; do
        if ! grep -q 'still being' /run/answer; then
            cat /run/answer
            return
        fi
        sleep 1
    done
    cat /run/remarks >&2
    return 1
}

# Has profd read the files of the workload split, so that the samples of its later runs and copies need not wait.
warm_up() {
    cp /usr/local/bin/split /run/warm
    complete_answer cpu >/dev/null
    /run/warm 0.5 >/dev/null
    complete_answer cpu >/dev/null
}

stop() {
    kill "${daemon:?}"
    wait "$daemon"
}
