#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It runs twice: in the initramfs to assemble the root, then inside that root.
# /run/guest/job.sh, written by initramfs.py, defines prepare() and job().
set -eu
export PATH=/run/guest/bin
trap 'echo "guest: set-up failed"; poweroff -fn' EXIT

share() { # TAG FOLDER OPTIONS
	mkdir -p "$2"
	mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

assemble_root() {
	for module in /modules/*.ko; do
		# One of several drivers for a job, such as crc32c-intel, may not suit this CPU.
		[ ! -e "$module" ] || insmod "$module" || true
	done
	share host /host ro,cache=loose
	mkdir /ram /new
	mount -t tmpfs -o mode=755 tmpfs /ram
	mkdir /ram/upper /ram/work
	mount -t overlay -o lowerdir=/host,upperdir=/ram/upper,workdir=/ram/work overlay /new
	mount -t tmpfs -o mode=755 tmpfs /new/run
	cp -a /run/guest /new/run/
	mount -t proc proc /new/proc
	mount -t sysfs sysfs /new/sys
	mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
	mount -t devtmpfs devtmpfs /new/dev
	mkdir -p /new/dev/shm /new/dev/pts /new/dev/disk/by-name
	mount -t tmpfs tmpfs /new/dev/shm
	mount -t devpts devpts /new/dev/pts
	exec switch_root /new /run/guest/bin/sh /run/guest/init inside
}

find_disk() { # PCI-ADDRESS; sets block and node
	local at=/sys/bus/pci/devices/$1
	for block in "$at"/virtio*/block/* "$at"/virtio*/host*/target*/*/block/* "$at"/nvme/*/nvme*; do
		node=/dev/${block##*/}
		case $node in # a path of a multipath namespace has no node of its own
		/dev/nvme*c*n*) node=${node%c*}n${node##*n} ;;
		esac
		[ ! -b "$node" ] || return 0
	done
	return 1
}

disk() { # NAME PCI-ADDRESS SCHEDULER ROTATIONAL [FILESYSTEM MOUNT-POINT]
	local block node tries=0
	# NVMe and SCSI disks appear some time after their driver has loaded.
	until find_disk "$2" && echo "$3" >"$block/queue/scheduler"; do
		[ $((tries += 1)) -lt 100 ] || { echo "guest: disk $1 did not appear"; exit 1; }
		sleep 0.1
	done
	echo "$4" >"$block/queue/rotational"
	ln -s "$node" "/dev/disk/by-name/$1"
	if [ $# -gt 4 ]; then
		mkdir -p "$6"
		mount -t "$5" -o noatime "$node" "$6"
	fi
}

run_job() {
	local control=/run/guest/control status=0 relay
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	ip link set lo up
	share control $control cache=none
	# shellcheck source=/dev/null
	. /run/guest/job.sh
	prepare
	# A pipe, so that a program which reopens /dev/stderr does not truncate the output.
	mkfifo -m 666 /run/guest/output
	cat /run/guest/output >>$control/output &
	relay=$!
	(job) </dev/null >/run/guest/output 2>&1 || status=$?
	# A daemon left in the guest would hold the pipe open.
	for process in /proc/[0-9]*; do
		case ${process#/proc/} in
		1 | "$relay") ;;
		*) kill -9 "${process#/proc/}" 2>/dev/null || true ;;
		esac
	done
	wait $relay
	echo $status >$control/status
	poweroff -fn
}

if [ "${1-}" = inside ]; then
	run_job
else
	/bin/busybox mkdir -p /proc
	/bin/busybox mount -t proc proc /proc
	assemble_root
fi
