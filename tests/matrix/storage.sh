# shellcheck shell=bash
# Build each kind of storage, and mount it at $top/NAME. A builder takes NAME and its disks.
# All but the filesystems and `partition` are for guests only.
: "${top:?}"
export DM_DISABLE_UDEV=1 MDADM_NO_UDEV=1 LVM_SUPPRESS_FD_WARNINGS=1

mounted() { # NAME DEVICE [MOUNT-OPTION...]
	mkdir "$top/$1"
	mount -o noatime "${@:3}" "$2" "$top/$1"
}

# Nothing may be left for the background, where it would write into the measurement.
ext4() {
	mke2fs -qF -t ext4 -b 4096 -N 512 -J size=4 -E lazy_itable_init=0,lazy_journal_init=1,nodiscard "$2"
	mounted "$1" "$2" -t ext4
}

xfs() {
	mkfs.xfs -qK "$2"
	mounted "$1" "$2" -t xfs
}

btrfs_large_blocks() {
	mkfs.btrfs -qK --sectorsize 16k --data single --metadata single "$2" >/dev/null
	mounted "$1" "$2" -t btrfs -o nodiscard
}

btrfs_with() { # PROFILE NAME DISK...
	mkfs.btrfs -qK --data "$1" --metadata "$1" "${@:3}" >/dev/null
	mounted "$2" "$3" -t btrfs -o "nodiscard,device=${*: -1}"
}

btrfs_compressed() {
	btrfs_with single "$@"
	mount -o remount,noatime,compress-force=lzo "$top/$1"
}

memory() {
	mounted "$1" tmpfs -t tmpfs
}

# Sets `first` and `second`.
halves() {
	if command -v addpart >/dev/null; then
		addpart "$1" 1 2048 65536
		addpart "$1" 2 67584 122880
	else # Debian 13 has none
		sfdisk --quiet "$1" <<<$'2048,65536\n67584,122880'
	fi
	first=$1$([[ $1 != *[0-9] ]] || echo p)1
	second=${first%1}2
}

partition() {
	halves "$2"
	ext4 "$1" "$second"
}

volume() { # NAME LVCREATE-OPTIONS DISK...
	local IFS=,
	local only=(--devices "${*:3}" --config 'global/thin_check_executable="" activation/monitoring=0')
	IFS=' '
	vgcreate -qq "${only[@]}" --autobackup n "$1" "${@:3}"
	# shellcheck disable=SC2086
	lvcreate -qq "${only[@]}" --autobackup n --name volume $2
	ext4 "$1" "/dev/mapper/$1-volume"
}

lvm_linear() {
	volume "$1" "--size 48m $1" "$2"
}

lvm_striped() {
	volume "$1" "--size 48m --stripes 2 --stripesize 64k $1" "${@:2}"
}

lvm_thin() {
	volume "$1" "--size 48m --virtualsize 48m --poolmetadataspare n --thin $1/pool" "$2"
}

md() { # LEVEL NAME DISK...
	local disk members=() options=(--chunk=64)
	for disk in "${@:3}"; do
		halves "$disk"
		members+=("$second")
	done
	# With a bitmap, md's own thread sends the writes.
	(($1 != 1)) || options=(--bitmap=internal --delay=3600)
	mdadm --create "/dev/md$1" --quiet --run --assume-clean --metadata=1.2 --level="$1" "${options[@]}" \
		--raid-devices=${#members[@]} "${members[@]}"
	(($1 == 0)) || echo 0 >"/sys/block/md$1/md/safe_mode_delay"
	ext4 "$2" "/dev/md$1"
}

encrypted() { # NAME DEVICE
	cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --key-size 256 \
		--luks2-keyslots-size 256k --key-file /proc/version "$2"
	cryptsetup open --disable-keyring --key-file /proc/version "$2" "$1"
}

luks() {
	encrypted "$1" "$2"
	ext4 "$1" "/dev/mapper/$1"
}

# The plain partition holds an empty tablespace, so both levels of one disk are traced.
luks_beside_plain() {
	halves "$2"
	ext4 "$1_plain" "$first"
	encrypted "$1" "$second"
	lvm_linear "$1" "/dev/mapper/$1"
}
