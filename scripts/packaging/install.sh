#!/usr/bin/env bash
# Copy what stage.sh laid out to PREFIX, in place of an earlier installation; or remove it.
# Usage: install.sh STAGE|--remove PREFIX [DESTDIR]
set -euo pipefail
umask 022
stage=$1 prefix=${2%/} top=${3-}${2%/}

# The prefix goes into a #! line and a systemd unit, where nothing can be quoted.
if [[ ! $2 =~ ^/[[:alnum:]_./+@-]+$ ]]; then
	echo "PREFIX must be an absolute path of letters, digits and _ . / + @ -, not: $2" >&2
	exit 2
fi
if [[ $top == /usr ]] && { dpkg-query --search /usr/lib/ckpttrace || rpm --query --file /usr/lib/ckpttrace; } &>/dev/null; then
	echo "The ckpttrace in /usr belongs to a package. Use apt or dnf for that, or choose another PREFIX." >&2
	exit 1
fi
code=("$top"/lib/ckpttrace/lib/python3*/site-packages/ckpttrace)
if [[ -e $top/lib/ckpttrace && ! -d ${code[0]} ]]; then
	echo "$top/lib/ckpttrace is not an installation, so it is left alone. Move it, or choose another PREFIX." >&2
	exit 1
fi

staged=(
	lib/ckpttrace lib/systemd/system/ckpttrace-watch.service share/doc/ckpttrace
	share/man/man1/ckpttrace{,-recorder}.1 share/bash-completion/completions/ckpttrace share/zsh/site-functions/_ckpttrace
)
if [[ $stage == --remove ]]; then
	if [[ ! -e $top/lib/ckpttrace ]]; then
		echo "No ckpttrace is installed in $top. Give the PREFIX that it was installed with." >&2
		exit 1
	fi
	for path in bin/ckpttrace bin/ckpttrace-recorder "${staged[@]}"; do rm -rf -- "${top:?}/$path"; done
	exit
fi

# Everything is copied before anything is replaced, so a full disk leaves the earlier installation whole.
trap 'for path in "${staged[@]}"; do rm -rf -- "${top:?}/$path.new"; done' EXIT
for path in "${staged[@]}"; do
	mkdir -p -- "$top/${path%/*}"
	rm -rf -- "${top:?}/$path.new"
	cp -RPT -- "$stage/$path" "$top/$path.new"
done
for path in "${staged[@]}"; do
	rm -rf -- "${top:?}/$path"
	mv -T -- "$top/$path.new" "$top/$path"
done

sed -i "s|^ExecStart=[^ ]*|ExecStart=$prefix/bin/ckpttrace|" "$top/lib/systemd/system/ckpttrace-watch.service"
mkdir -p -- "$top/bin"
recorder=$(cd "$top" && echo lib/ckpttrace/lib/python3*/site-packages/ckpttrace/bin/ckpttrace-recorder)
ln -sfn -- "../$recorder" "$top/bin/ckpttrace-recorder"
# With -I, root imports nothing by way of the environment, a home directory or the working directory.
install -m 755 /dev/stdin "$top/bin/ckpttrace" <<LAUNCHER
#!$prefix/lib/ckpttrace/bin/python -I
import sys

from ckpttrace.cli.main import main

# The processes that replay starts import this file.
if __name__ == "__main__":
    sys.exit(main())
LAUNCHER
