# shellcheck shell=bash
# In a guest: a server on LVM in a cgroup with limits, and a tablespace on dm-multipath.
# Usage: limits.sh RECORDER BINDIR
set -euo pipefail
top=/run/disks recorder=$1 owner=$(stat -c %u /run/disks/data/buffered)
# shellcheck source=/dev/null
. ./storage.sh && . ./session.sh
sql=("$2/psql" -XqAt -v ON_ERROR_STOP=1 -h "$top/linear" -U tester postgres)
group=/sys/fs/cgroup/limited

lvm_linear linear "$(readlink /dev/disk/by-name/lower)"
path=$(readlink /dev/disk/by-name/path)
dmsetup create paths --table "0 $(blockdev --getsz "$path") multipath 0 0 1 1 round-robin 0 1 1 $path 1"
dmsetup mknodes
ext4 paths /dev/mapper/paths
chown "$owner" "$top/linear" "$top/paths"
install -d -o "$owner" "$top/linear/space" "$top/paths/space"

echo +io +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir $group
echo 200M >$group/memory.max
mountpoint -d "$top/linear" >volume
echo "$(<volume) wbps=50000000" >$group/io.max
echo $$ >$group/cgroup.procs
setpriv --reuid "$owner" --regid 65534 --clear-groups "$2/postgres" -D "$top/data/buffered" -k "$top/linear" 2>log &
server=$!
until grep -qs 'ready to accept' log; do sleep 0.5; done
for name in linear paths; do "${sql[@]}" -c "CREATE TABLESPACE $name LOCATION '$top/$name/space'"; done
sync

mkfifo /run/status
(echo $BASHPID >/sys/fs/cgroup/cgroup.procs && exec "$recorder" -p $server -o /run/trace --min-free 0 --status-fd 3 3>/run/status) &
recording=$!
exec 4</run/status
read -r -u 4
dd if=/dev/mapper/paths of=/dev/null bs=4k count=100 iflag=direct status=none

# A device's part of the limit follows its part of the recent writes, which this makes the whole.
dd if=/dev/zero of="$top/data/file" bs=1M count=16 conv=fsync status=none
mount -t debugfs debugfs /sys/kernel/debug
grep -A4 "^WbCgIno: *$(stat -c %i $group)$" "/sys/kernel/debug/bdi/$(mountpoint -d "$top/data")/wb_stats" >wb_stats
kill -INT $recording
wait $recording
cp /run/trace trace
