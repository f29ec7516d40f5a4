#!/bin/bash
# In the systemd guest: follows the README's installation, and profiles a busy service.
set -eux
# shellcheck source=tests/guest/common.sh
. ./common.sh
cp -r stage/. /
systemd-sysusers
# Emulation makes everything many times dearer.
echo 'cpu-budget = off' >>/etc/profd/profd.conf
echo sesame >/etc/profd/token
printf '%s\n' 'http = 127.0.0.1:80' 'http-token-file = /etc/profd/token' >>/etc/profd/profd.conf
systemctl daemon-reload
systemctl enable --now profd

systemd-run --unit=busy --property=DynamicUser=yes --property=ProtectHome=yes /usr/local/bin/split 1000
complete_answer cpu >/dev/null
sleep 21
profctl query --since 10s --by unit >by-unit.txt
profctl query '{unit="busy.service"}' --since 20s --by service_name --format json >busy.json
profctl record --name all --all --duration 2s --frequency 99
profctl query '{recording="all"}' --by unit --format json >all.json
curl -fsS -u :sesame http://127.0.0.1/metrics >metrics.txt
systemctl stop busy

mkfifo /run/remarks.fifo
profctl record --name probed --all --sources spans --span probed:leaf 2>/run/remarks.fifo &
{ read -r && systemd-run --wait probed often 25 && kill $! && cat; } </run/remarks.fifo >probed.txt
profctl spans '{recording="probed"}' --format json >spans.json

setpriv --reuid 1234 --regid 1234 --groups profd profctl status --format json >status.json
stat -c '%U:%G %a' /run/profd/profd.sock >socket.txt

systemctl kill --kill-whom=main --signal=KILL profd
sleep 1
systemctl start profd
profctl query '{unit="busy.service"}' --format json >after-kill.json
systemctl stop profd
systemctl show --property=Result profd >result.txt
journalctl --unit=profd --identifier=profd --output=json >journal.json
