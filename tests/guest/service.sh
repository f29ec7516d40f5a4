#!/bin/bash
# In the systemd guest: the life of the Debian package, during which it profiles a busy service.
set -eux
PS4='+ $SECONDS '
# shellcheck source=tests/guest/common.sh
. ./common.sh
config=/etc/profd/profd.conf
member() { setpriv --reuid 1234 --regid 1234 --groups profd "$@"; }
fails() { ! "$@" 2>&1; }
# Emulation makes everything many times dearer, and reading all the binaries that dpkg runs would take minutes.
spare_dpkg() { printf '%s\n' 'sources = cpu' 'cgroup = /empty' 'cpu-budget = off' >$config; }
leftovers() {
    xargs ls -d <installed.txt 2>/dev/null || true
    find /etc/systemd/system /run /var/lib/{profd,systemd} /sys/fs/cgroup/system.slice -name 'profd*' -print -prune \
        2>/dev/null || true
    grep -lx 'profd.*' /proc/[0-9]*/comm || true
}

cp stage/usr/local/bin/{split,probed} /usr/local/bin
mkdir /etc/profd /sys/fs/cgroup/empty
spare_dpkg
dpkg --force-confold --install profd.deb
dpkg --listfiles profd | grep 'prof[dc]' >installed.txt
{ systemctl is-enabled profd.service profd.socket && systemctl is-active profd.service profd.socket; } >enabled.txt
cgroup=/sys/fs/cgroup/system.slice/profd.service
process=/proc/$(systemctl show --value --property=MainPID profd)
grep -E '^(Seccomp|NoNewPrivs|CapEff):' "$process/status" >process.txt
{ cat $cgroup/memory.max $cgroup/cpu.max && systemctl show --property=WatchdogUSec profd; } >limits.txt
systemd-analyze security profd >security.txt

echo sesame >/etc/token
printf '%s\n' 'cpu-budget = off' 'window = 5s' 'http = 127.0.0.1:80' 'http-token-file = /etc/token' |
    cat $config.dpkg-dist - >$config
systemctl reload profd
complete_answer cpu >/dev/null

systemd-run --unit=busy --property=DynamicUser=yes --property=ProtectHome=yes /usr/local/bin/split 1000
complete_answer cpu >/dev/null
sleep 12
member profctl query --since 5s --by unit >by-unit.txt
member profctl query '{unit="busy.service"}' --since 11s --by service_name --format json >busy.json
profctl record --name all --all --duration 2s --frequency 99
profctl query '{recording="all"}' --by unit --format json >all.json
curl -fsS -u :sesame http://127.0.0.1/metrics >metrics.txt
systemctl stop busy
busy_range=(--since 1h --until "$(($(date +%s) + 1))")

mkfifo /run/remarks.fifo
profctl record --name probed --all --sources spans --span probed:leaf 2>/run/remarks.fifo &
{ read -r && systemd-run --wait probed often 25 && kill $! && cat; } </run/remarks.fifo >probed.txt
profctl spans '{recording="probed"}' --format json >spans.json

member profctl status --format json >status.json
member profctl doctor --format json >doctor.json
fails member profctl record --all --duration 1s >member-record.txt
fails setpriv --reuid 1234 --regid 1234 --clear-groups profctl status >outsider.txt
stat -c '%U:%G %a' /run/profd/profd.sock >socket.txt

echo 'frequncy = 5' >>$config
fails systemctl reload profd
profctl status --format json >bad-reload.json
spare_dpkg

# The socket holds the query until the service is back.
systemctl kill --kill-whom=main --signal=KILL profd
while [ -e "$process" ]; do sleep 0.2; done
profctl query '{unit="busy.service"}' "${busy_range[@]}" --format json >after-kill.json
profctl status --format json >restarted.json

dpkg --install later.deb
member profctl status --format json >upgraded.json
member profctl query '{unit="busy.service"}' "${busy_range[@]}" --format json >busy-upgraded.json
member profctl spans '{recording="probed"}' --format json >spans-upgraded.json

dpkg --remove profd
leftovers >removed.txt
dpkg --purge profd
{ leftovers && systemctl list-units --all --no-legend 'profd*'; } >purged.txt
journalctl --unit=profd --output=json >journal.json
