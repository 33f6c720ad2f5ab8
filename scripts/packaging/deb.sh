#!/usr/bin/env bash
# Pack what stage.sh laid out as a Debian package, and print its path.
# Usage, from the top of the checkout: deb.sh STAGE MACHINE VERSION REVISION FOLDER [BUILT_USING]
# The last is a file that names the libraries' sources, if they are not this machine's.
# DEB_MAINTAINER names you in the package.
set -euo pipefail
umask 022
stage=$1 machine=$2 version=$3 revision=$4 folder=$5 built_using=${6-}

if ! command -v dpkg-deb >/dev/null; then
	echo "A Debian package is built on Debian or Ubuntu. Here, use: make install" >&2
	exit 1
fi

root=$(mktemp -d "$stage.deb.XXXXXX")
trap 'rm -rf -- "$root"' EXIT
chmod 755 "$root"
scripts/packaging/install.sh "$stage" /usr "$root"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
gzip -9n "$root"/usr/share/man/man1/*.1

architecture=amd64
[[ $machine != aarch64 ]] || architecture=arm64
if [[ $built_using ]]; then
	linked=$(<"$built_using")
else
	# shellcheck disable=SC2016
	linked=$(dpkg-query --show --showformat='${source:Package} (= ${source:Version}), ' \
		{libc6,libbpf,libelf,libzstd,zlib1g}-dev:"$architecture")
fi
mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: ckpttrace
Version: $version-$revision
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-the ckpttrace contributors <root@localhost>}
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: libc6 (>= 2.28)
Suggests: bash-completion, sudo
Built-Using: ${linked%, }
Section: database
Priority: optional
Description: trace PostgreSQL checkpoints down to the device
 ckpttrace follows each checkpoint of a running, unpatched server with eBPF,
 through the system calls, the page cache and the block layer. It measures how
 sequential the writes were, and names the cause of a stall.
CONTROL
for script in postinst prerm postrm; do install -m 755 scripts/packaging/maintainer.sh "$root/DEBIAN/$script"; done
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

mkdir -p -- "$folder"
package=$folder/ckpttrace_${version}_$architecture.deb
rm -f -- "$folder"/ckpttrace_*_"$architecture".deb # so that a pattern names one package
# xz, the default, takes minutes over these libraries, and Debian 11 cannot read zstd.
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$package" >/dev/null
echo "$package"
