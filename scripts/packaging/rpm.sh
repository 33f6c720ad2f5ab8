#!/usr/bin/env bash
# Pack what stage.sh laid out as an RPM package, and print its path.
# Usage, from the top of the checkout: rpm.sh STAGE VERSION REVISION FOLDER
set -euo pipefail
umask 022
stage=$1 version=$2 revision=$3 folder=$4

work=$(mktemp -d "$(realpath "$stage").rpm.XXXXXX")
trap 'rm -rf -- "$work"' EXIT
scripts/packaging/install.sh "$stage" /usr "$work/files"
gzip -9n "$work"/files/usr/share/man/man1/*.1
rpmbuild -bb --quiet --dbpath "$work/database" --define "_topdir $work" --define "_tmppath $work" \
	--define "ckpttrace_files $work/files" --define "ckpttrace_version $version" --define "ckpttrace_release $revision" \
	scripts/packaging/ckpttrace.spec >&2

mkdir -p -- "$folder"
package=$folder/ckpttrace-$version.$(uname -m).rpm
rm -f -- "$folder"/ckpttrace-*."$(uname -m)".rpm # so that a pattern names one package
mv "$work"/RPMS/*/*.rpm "$package"
echo "$package"
