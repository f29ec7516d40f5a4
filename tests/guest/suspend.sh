#!/bin/bash
# In the plain guest: suspends the machine under a running profd, and prints what profd saw.
# 9p does not survive a suspend, so all that is needed afterwards is put in memory first.
set -eu
root=/run/root
mkdir -p $root/{proc,sys,dev,run,tmp,etc}
cp -r stage/. common.sh $root/
ldd $root/usr/local/{bin,sbin,libexec/profd}/* /bin/bash |
    awk 'NF > 1 && $(NF - 1) ~ /^\// {print $(NF - 1)}' | sort -u >/run/libraries
xargs cat /bin/bash </run/libraries >/dev/null
xargs cp --parents -t $root /etc/passwd /etc/group "$(command -v busybox)" </run/libraries
for directory in proc sys dev; do mount --bind /$directory $root/$directory; done

cat >$root/script <<'END'
. /common.sh
profd --config /dev/null --frequency 49 --window 1s --cpu-budget off --debug-dir /none --db /run/store 2>/run/log &
until profctl status >/dev/null 2>&1; do sleep 0.2; done
warm_up
cp /usr/local/bin/split /run/resumed
# The kernel goes through all of a suspend, CPUs and timekeeping included, but only waits in place of the sleep.
echo deep >/sys/power/mem_sleep
echo core >/sys/power/pm_test
(sleep 3 && echo mem >/sys/power/state) &
before=$(taskset -c 0 /usr/local/bin/split 3)
wait $!
after=$(taskset -c 1 /run/resumed 2)
echo "{\"split.seconds\": $before, \"resumed.seconds\": $after,"
for name in split resumed; do echo "\"$name.json\": $(complete_answer "{comm=\"$name\"}"),"; done
echo "\"everything.json\": $(profctl query --format json 2>/dev/null)}"
END
exec chroot $root "$(command -v busybox)" sh -e /script
