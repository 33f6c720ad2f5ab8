#!/usr/bin/env bash
# Pack the Python and the code that stage.sh laid out as one file that is the command, and print its path.
# Usage, from the top of the checkout: standalone.sh STAGE MACHINE VERSION FOLDER
set -euo pipefail
stage=$1 machine=$2 version=$3 folder=$4
head=scripts/packaging/standalone-head.sh archive=$stage.tar.gz
trap 'rm -f -- "$archive"' EXIT

# gzip is the one decompressor that every server has.
tar -C "$stage/lib" --sort=name --owner=0 --group=0 --numeric-owner -c ckpttrace | pigz -n >"$archive"
sha256=$(sha256sum <"$archive" | cut -c-64)

mkdir -p -- "$folder"
file=$folder/ckpttrace-$version-$machine
sed -e "s/@VERSION@/$version/; s/@MACHINE@/$machine/; s/@SHA256@/$sha256/; s/@NAME@/$version-${sha256::12}/" \
	-e "s/@MEGABYTES@/$(du -sm "$stage/lib/ckpttrace" | cut -f1)/; s/@FIRST_LINE@/$(($(wc -l <$head) + 1))/" $head |
	cat - "$archive" | install -m 755 /dev/stdin "$file"
echo "$file"
