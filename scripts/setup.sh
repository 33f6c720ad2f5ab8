#!/usr/bin/env bash
# Install whichever of Debian's packages are missing for a job, saying so first.
# Usage: scripts/setup.sh [--dry-run] [build|demo|lab|test|bench]     Each job includes the ones before it.
#        scripts/setup.sh [--dry-run] standalone|rpm|image           These add one format's tool to `build`.
#        scripts/setup.sh [--dry-run] cross|arm64                    To build for arm64, and to test on it too.
set -euo pipefail

build=(
	python3 python3-venv tzdata make gcc libc6-dev clang llvm bpftool
	libbpf-dev libelf-dev libzstd-dev zlib1g-dev uthash-dev
)
demo=(e2fsprogs mount util-linux)
lab=(
	xfsprogs btrfs-progs
	qemu-system-x86 busybox-static kmod nbdkit nbdkit-plugin-python fio
	build-essential bison flex perl systemtap-sdt-dev patch bzip2 binutils debian-archive-keyring
)
test=(
	sysbench chromium python3-bpfcc linux-headers-amd64
	git clang-format shellcheck strace linux-perf bpftrace tmux prometheus systemd
	patchelf libclang-rt-dev procps
	lvm2 mdadm cryptsetup-bin
	sudo pipx man-db bash-completion zsh
	pigz rpm umoci mmdebstrap runc
	etcd-server redis-tools mariadb-server-core mariadb-client-core
)
bench=(libbpf-tools linux-perf)
cross=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross debian-archive-keyring)

dry_run=false
if [[ ${1-} == --dry-run ]]; then
	dry_run=true
	shift
fi
job=${1-test}
case $job in
build) wanted=("${build[@]}") ;;
standalone) wanted=("${build[@]}" pigz) ;;
rpm) wanted=("${build[@]}" rpm) ;;
image) wanted=("${build[@]}" umoci) ;;
cross) wanted=("${build[@]}" "${cross[@]}") ;;
arm64) wanted=("${build[@]}" "${cross[@]}" qemu-system-arm) ;;
demo) wanted=("${build[@]}" "${demo[@]}") ;;
lab) wanted=("${build[@]}" "${demo[@]}" "${lab[@]}") ;;
test) wanted=("${build[@]}" "${demo[@]}" "${lab[@]}" "${test[@]}") ;;
bench) wanted=("${build[@]}" "${demo[@]}" "${lab[@]}" "${test[@]}" "${bench[@]}") ;;
*)
	echo "usage: $0 [--dry-run] [build|demo|lab|test|bench|standalone|rpm|image|cross|arm64]" >&2
	exit 2
	;;
esac
if [[ $job =~ demo|lab|test|bench ]] && ! compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null; then
	wanted+=(postgresql-15)
fi

if ! command -v dpkg-query >/dev/null; then
	echo "This system has no dpkg, so nothing is installed. It needs its own versions of: ${wanted[*]}" >&2
	exit 0
fi

# A package counts as present if another one provides it, as the kernel's tools provide bpftool on Ubuntu.
installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides}\n' |
	sed -n 's/^installed //p' | tr -s ', ' '\n')
missing=()
for package in "${wanted[@]}"; do
	grep -qxF "$package" <<<"$installed" || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ((EUID != 0)) && ! $dry_run; then
	echo "Asking sudo for the right to install: ${missing[*]}" >&2
	exec sudo -- "$BASH" "$0" "$job"
fi
echo "Missing, to be installed with apt-get: ${missing[*]}" >&2
$dry_run && exit 0

temporary=()
trap 'rm -f -- "${temporary[@]}"' EXIT
trap 'exit 1' INT TERM HUP
# Create a file for as long as this script runs, unless the machine has its own.
lend() {
	[[ -e $1 ]] && return
	temporary+=("$1")
	install -D -m "$2" /dev/stdin "$1" <<<"$3"
}

# Left to themselves, the packages create a system cluster and start every cluster they find.
if [[ " ${missing[*]} " == *" postgresql-15 "* ]]; then
	lend /etc/postgresql-common/createcluster.d/ckpttrace-setup.conf 644 'create_main_cluster = false'
fi
lend /usr/sbin/policy-rc.d 755 $'#!/bin/sh\nexit 101'

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt=(apt-get -q -o DPkg::Lock::Timeout=300)
"${apt[@]}" update >&2
if ! apt-cache show postgresql-15 2>/dev/null | grep '^Package:' >/dev/null; then
	missing=("${missing[@]/#postgresql-15/postgresql}")
fi
"${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" >&2
# The tests start servers of their own. The packages' services would listen after a reboot.
for package in prometheus etcd-server; do
	if [[ " ${missing[*]} " == *" $package "* ]]; then systemctl disable "${package%-server}.service" >&2; fi
done
