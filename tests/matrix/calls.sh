#!/usr/bin/env bash
# In a guest: record a write that was blocked beforehand and a few later calls, with each kind of probe.
# Usage: calls.sh RECORDER
set -euo pipefail
disk=/run/disks/data
write=(dd if=/dev/zero "of=$disk/file" bs=64k count=1 status=none)

"${write[@]}" count=8 conv=fsync
for way in default no-fentry; do
	options=()
	[[ $way == default ]] || options=("--$way")
	fsfreeze --freeze $disk
	"${write[@]}" seek=1 oflag=direct conv=nocreat,notrunc &
	writer=$!
	until [[ $(</proc/$writer/wchan) == percpu_rwsem_wait ]]; do sleep 0.2; done
	mkfifo /run/$way.status
	"$1" --dir $disk -o /run/$way --min-free 0 --status-fd 3 "${options[@]}" 3>/run/$way.status &
	exec 4</run/$way.status
	read -r -u 4 line
	echo "$line" >$way.ready
	fsfreeze --unfreeze $disk
	wait $writer
	"${write[@]}" seek=2 oflag=direct,dsync conv=notrunc
	"${write[@]}" seek=3 conv=notrunc,fdatasync
	fallocate --offset 1m --length 128k $disk/file
	sync
	kill -INT $!
	wait $!
	cp /run/$way .
done
