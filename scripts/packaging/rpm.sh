#!/usr/bin/env bash
# Pack what stage.sh laid out as an RPM package, and print its path.
# Usage, from the top of the checkout: rpm.sh STAGE MACHINE VERSION REVISION FOLDER
set -euo pipefail
umask 022
stage=$1 machine=$2 version=$3 revision=$4 folder=$5

work=$(mktemp -d "$(realpath "$stage").rpm.XXXXXX")
trap 'rm -rf -- "$work"' EXIT
scripts/packaging/install.sh "$stage" /usr "$work/files"
gzip -9n "$work"/files/usr/share/man/man1/*.1
rpmbuild -bb --quiet --target "$machine" --dbpath "$work/database" --define "_topdir $work" --define "_tmppath $work" \
	--define "ckpttrace_files $work/files" --define "ckpttrace_version $version" --define "ckpttrace_release $revision" \
	scripts/packaging/ckpttrace.spec >&2

mkdir -p -- "$folder"
package=$folder/ckpttrace-$version.$machine.rpm
rm -f -- "$folder"/ckpttrace-*."$machine".rpm # so that a pattern names one package
mv "$work"/RPMS/*/*.rpm "$package"
echo "$package"
