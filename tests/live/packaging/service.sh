#!/usr/bin/env bash
# The life of the package's service, in a guest whose first process is systemd. Prints NAME=VALUE lines.
# Usage, in a folder that holds the package: service.sh POSTGRES_BINDIR
set -euo pipefail
bin=$1 unit=ckpttrace-watch data=/run/disks/data/cluster
trap 'journalctl --no-pager -o cat -u $unit >journal' EXIT

state() { systemctl show --value -p "$1" $unit; }
said() { [[ $(journalctl -o cat -u $unit | grep -c "$1") -ge ${2-1} ]]; }
is() { [[ $(state "$1") == "$2" ]]; }
await() { until "$@"; do sleep 1; done; }
as_owner() { (cd / && setpriv --reuid=postgres --regid=postgres --init-groups "$bin/$1" "${@:2}" >&2); }

dpkg --no-triggers --force-unsafe-io --install ./*.deb >&2
echo "installed=$(state ActiveState) $(state UnitFileState)"

echo 'OPTIONS=--no-such-option' >/etc/default/$unit
systemctl start $unit
await is ActiveState failed
echo "wrong_option=$(state ExecMainStatus) $(state NRestarts)"

echo "OPTIONS=-D $data --after 1s" >/etc/default/$unit
install -d -o postgres -m 700 $data
systemctl enable --now $unit
await is SubState auto-restart
as_owner initdb --no-sync -D $data
as_owner pg_ctl start -D $data -l $data/log -o '-k /tmp -c listen_addresses='
await said '^metrics at'
as_owner psql -h /tmp -c 'CREATE TABLE served AS SELECT generate_series(1, 50000)' -c CHECKPOINT
systemctl reload $unit
await said '^saved'
echo "trace=$(stat -c '%U %a' /var/lib/ckpttrace /var/lib/ckpttrace/*.data | xargs)"
cp /var/lib/ckpttrace/*.data saved.data

# This runs the step that ends an upgrade.
dpkg-reconfigure --frontend=noninteractive ckpttrace >&2
await said '^metrics at' 2
first=$(state MainPID)
dpkg --no-triggers --remove ckpttrace >&2
echo "removed=$(state ActiveState) $(state LoadState)"
echo "left=$(ps -o pid= -p "$first"; find /etc/systemd /usr/lib -maxdepth 3 -name 'ckpttrace*')"
echo "kept=$(find /var/lib/ckpttrace -name '*.data' | wc -l)"
