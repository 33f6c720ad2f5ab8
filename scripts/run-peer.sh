#!/usr/bin/env bash
# Run another tracer with tracefs mounted where only it sees it. --headers also lends bcc the headers of
# Debian's kernel, whichever kernel runs, which will do for a script that reads no kernel structure.
# Usage: scripts/run-peer.sh [--headers] COMMAND...
set -euo pipefail

[[ ${1-} == --inside ]] || exec unshare --mount "$BASH" "$0" --inside "$@"
shift
mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
# Older bcc and libbpf look for it under debugfs.
[[ -d /sys/kernel/debug/tracing ]] || mount -t debugfs none /sys/kernel/debug

if [[ ${1-} == --headers ]]; then
	shift
	trees=(/usr/src/linux-headers-*-common)
	export BCC_KERNEL_SOURCE=/mnt
	mount -t tmpfs none "$BCC_KERNEL_SOURCE"
	mkdir -p "$BCC_KERNEL_SOURCE/arch/x86"
	for tree in "${trees[-1]}" "${trees[-1]%-common}-amd64"; do
		cp -rsf "$tree/include" "$BCC_KERNEL_SOURCE"
		cp -rsf "$tree/arch/x86/include" "$BCC_KERNEL_SOURCE/arch/x86"
	done
fi
exec "$@"
