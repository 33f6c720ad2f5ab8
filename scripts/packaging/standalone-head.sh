#!/bin/sh
# This file is ckpttrace @VERSION@ with its own Python: a short script, followed by a compressed tar archive.
# The first run unpacks the archive into a cache, and every run starts the command from there.
sha256=@SHA256@ machine=@MACHINE@ megabytes=@MEGABYTES@ first_line=@FIRST_LINE@ name=@NAME@

fail() {
	printf 'ckpttrace: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

# Whoever can write to a folder or to one above it can replace the code in it, so all of them are checked.
require_private() {
	above=$1
	set -- /
	while [ -n "$above" ]; do
		if [ -e "$above" ]; then set -- "$@" "$above"; fi
		above=${above%/*}
	done
	listing=$(stat -c '%u %a %n' -- "$@") || exit
	while read -r owner mode path; do
		if [ $((0$mode & 022)) != 0 ] || { [ "$owner" != 0 ] && [ "$owner" != "$me" ]; }; then
			fail "another user can write to $path, so no code is unpacked or run under it" "$elsewhere"
		fi
	done <<LISTING
$listing
LISTING
}

require_system() {
	[ "$(uname -m)" = "$machine" ] ||
		fail "this file is for $machine, and this machine is $(uname -m)" "use the file that \`make standalone ARCH=$(uname -m)\` builds"
	case $(getconf GNU_LIBC_VERSION 2>/dev/null) in
	'glibc 2.2'[89]* | 'glibc 2.'[3-9][0-9]*) ;;
	*) fail "this file needs glibc 2.28 or later" "record with the static ckpttrace-recorder, and report elsewhere" ;;
	esac
	for tool in tar gzip; do
		command -v $tool >/dev/null || fail "$tool is needed to unpack this file" "install it, or use the .deb or .rpm"
	done
}

unpack() {
	require_system
	umask 022
	work=$(mkdir -p -- "$cache" && mktemp -d "$cache/unpacking.XXXXXX") || fail "cannot write to $cache" "$elsewhere"
	trap 'rm -rf -- "$work"' EXIT
	trap 'exit 1' HUP INT TERM
	require_private "$work"
	install -m 700 /dev/null "$work/probe" || fail "cannot write to $cache" "$elsewhere"
	"$work/probe" 2>/dev/null || fail "no program can run in $cache, which may be mounted noexec" "$elsewhere"
	# The database may be on the same filesystem, so as much again must stay free.
	[ $(($(stat -f -c '%a * %S' -- "$work") >> 20)) -ge $((2 * megabytes)) ] ||
		fail "$cache has less than $((2 * megabytes)) MB free" "$elsewhere"
	echo "ckpttrace: unpacking into $cache/$name, this once" >&2
	# The checksum is taken of a private copy, which nobody can change before tar reads it.
	tail -n "+$first_line" -- "$0" >"$work/archive" || fail "cannot copy $0 into $cache" "$elsewhere"
	[ "$(sha256sum <"$work/archive")" = "$sha256  -" ] || fail "$0 is damaged or incomplete" "copy it again, in binary mode"
	tar -xzf - --no-same-owner -C "$work" <"$work/archive" || fail "cannot unpack into $cache" "$elsewhere"
	# If another first run was quicker, its copy is as good.
	mv -T -- "$work/ckpttrace" "$cache/$name" 2>/dev/null || [ -d "$cache/$name" ] ||
		fail "cannot create $cache/$name" "$elsewhere"
}

# This runs in a subshell, so that the command gets the caller's PATH and umask.
print_python() {
	PATH=/usr/bin:/bin
	unset TAR_OPTIONS GZIP
	me=$(id -u) cache=/var/cache/ckpttrace
	elsewhere="name a folder that only you can write to, as in: CKPTTRACE_CACHE=\$HOME/ckpttrace-cache $0"
	if [ "$me" = 0 ]; then
		elsewhere="name a folder that only root can write to, as in: sudo env CKPTTRACE_CACHE=/opt/ckpttrace $0"
	elif [ ! -x "$cache/$name/bin/python" ]; then
		cache=${XDG_CACHE_HOME:-$HOME/.cache}/ckpttrace
	fi
	cache=$(realpath -m -- "${CKPTTRACE_CACHE:-$cache}") || exit
	require_private "$cache/$name/bin/python"
	[ -d "$cache/$name" ] || unpack
	[ -x "$cache/$name/bin/python" ] || fail "the copy in $cache/$name cannot run" "delete that folder, and try again"
	printf %s "$cache/$name/bin/python"
}

ckpttrace_python=$(print_python) || exit
# With -I, nothing is imported by way of the environment, a home directory or the working directory.
exec "$ckpttrace_python" -I -X "standalone=$0" -m ckpttrace "$@"
