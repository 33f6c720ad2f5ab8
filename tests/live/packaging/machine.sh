#!/usr/bin/env bash
# Become the first process of a throwaway copy of this machine, until standard input ends.
# Usage, in new mount, pid and IPC namespaces: machine.sh EMPTY_FOLDER DISK CHECKOUT
set -euo pipefail
scratch=$1 disk=$2 checkout=$3
[[ $$ == 1 ]]

mount -t tmpfs -o size=6g,mode=755 tmpfs "$scratch"
cd "$scratch"
mkdir changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root
mount -t proc proc root/proc
mount --rbind /sys root/sys
mount --rbind /dev root/dev
mount -t tmpfs tmpfs root/dev/shm
# Either may be a mount of its own, or a link into one, and an overlay shows only one filesystem.
cp -L --remove-destination /etc/resolv.conf /etc/hosts root/etc/
mkdir -p root/srv/{disk,origin,old} "root$checkout"
mount --bind "$disk" root/srv/disk

# The working tree as a repository to install from. The checkout itself is out of reach.
git -c safe.directory="$checkout" -C "$checkout" ls-files -z --cached --others --exclude-standard |
	tar -C "$checkout" --null --ignore-failed-read -T - -c | tar -C root/srv/origin -x
mount -t tmpfs -o ro tmpfs "root$checkout"

cd root
pivot_root . srv/old
cd /
umount --lazy /srv/old
echo ready
read -r || true
