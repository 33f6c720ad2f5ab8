#!/usr/bin/env bash
# Pack what stage.sh laid out as a Debian package for this release of the distribution, and print its path.
# Usage, from the top of the checkout: deb.sh STAGE FOLDER     DEB_MAINTAINER names you in the package.
set -euo pipefail
umask 022
stage=$1 folder=$2
python=$stage/lib/ckpttrace/bin/python

if ! command -v dpkg-deb >/dev/null; then
	echo "A Debian package is built on Debian or Ubuntu. Here, use: make install" >&2
	exit 1
fi
interpreter=$(realpath "$python")
if [[ $interpreter != /usr/bin/python3.* ]]; then
	echo "The package must run on the distribution's Python, not $interpreter. Run: make clean deb" >&2
	exit 1
fi

root=$(mktemp -d "$stage.deb.XXXXXX")
trap 'rm -rf -- "$root"' EXIT
chmod 755 "$root"
scripts/packaging/install.sh "$stage" /usr "$root"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
gzip -9n "$root"/usr/share/man/man1/*.1
cat - LICENSE >"$root/usr/share/doc/ckpttrace/copyright" <<'NOTE'
Each Python library under /usr/lib/ckpttrace has its licence in its .dist-info
directory. The recorder is linked statically with the packages that the field
Built-Using names, under their licences. ckpttrace's own licence follows.

NOTE

version=$("$python" -I -c 'import ckpttrace; print(ckpttrace.__version__)')
# apt leaves alone a package of the version that is installed, and a rebuild must bring its newer libraries.
revision=$(date -u -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}" +%Y%m%d%H%M%S)
architecture=$(dpkg --print-architecture)
# pip chose the libraries for this machine's C library.
libc=$(getconf GNU_LIBC_VERSION)
# shellcheck disable=SC2016
linked=$(dpkg-query --show --showformat='${source:Package} (= ${source:Version}), ' \
	{libc6,libbpf,libelf,libzstd,zlib1g}-dev:"$architecture")
mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: ckpttrace
Version: $version-$revision
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-the ckpttrace contributors <root@localhost>}
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: ${interpreter##*/}, libc6 (>= ${libc#glibc }), libstdc++6, zlib1g, tzdata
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
# xz, the default, takes minutes over these libraries.
dpkg-deb --root-owner-group -Zzstd -z3 --build "$root" "$package" >/dev/null
echo "$package"
