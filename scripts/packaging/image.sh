#!/usr/bin/env bash
# Pack what stage.sh laid out as an OCI image, and print the archive's path. No base image is used:
# all that it adds is this machine's C library.
# Usage, from the top of the checkout: image.sh STAGE VERSION FOLDER
set -euo pipefail
umask 022
stage=$1 version=$2 folder=$3

work=$(mktemp -d "$stage.image.XXXXXX")
trap 'rm -rf -- "$work"' EXIT
root=$work/root image=$work/layout:localhost/ckpttrace:$version
scripts/packaging/install.sh "$stage" /usr "$root"
# The wheels may link with any of these parts of glibc. The last two find users and hosts before glibc 2.34.
libc=$(ldd "$stage/lib/ckpttrace/bin/python" | awk '$1 == "libc.so.6" { print $3 }')
loader=$(ldd "$stage/lib/ckpttrace/bin/python" | awk '$1 ~ /^\/.*ld-linux/ { print $1 }')
cp -L --parents "$loader" "${libc%/*}"/lib{c,m,dl,pthread,rt,util,resolv,nss_files,nss_dns}.so.? "$root"
install -d "$root"/{etc,traces}
install -d -m 1777 "$root/tmp"
printf '%s\n' root:x:0:0::/:/nonexistent nobody:x:65534:65534::/nonexistent:/nonexistent >"$root/etc/passwd"

umoci init --layout "$work/layout"
umoci new --image "$image"
umoci insert --rootless --image "$image" "$root" /
umoci config --image "$image" --config.entrypoint /usr/bin/ckpttrace --config.cmd --help --config.workingdir /traces \
	--config.env PATH=/usr/bin --manifest.annotation "org.opencontainers.image.version=$version"
umoci gc --layout "$work/layout"

mkdir -p -- "$folder"
archive=$folder/ckpttrace-$version-$(uname -m).oci.tar
tar -C "$work/layout" --owner=0 --group=0 -cf "$archive" blobs index.json oci-layout
echo "$archive"
