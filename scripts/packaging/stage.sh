#!/usr/bin/env bash
# Lay out what an installation holds, for any prefix. Its lib/ckpttrace needs only the system's C library.
# Usage, from the top of the checkout: stage.sh MACHINE PYTHON_FOLDER BUILD_PYTHON_FOLDER TOOLS_VENV WHEEL STAGE
# For another machine than this, STRIP names its strip, and DEVELOPMENT_PYTHON one that imports ckpttrace here.
set -euo pipefail
umask 022
machine=$1 python=$(realpath "$2") builder=$3/bin/python tools=$4 wheel=$5 stage=$6
own=$stage/lib/ckpttrace
version=$(basename "$(realpath "$python/bin/python")")
standard=$own/lib/$version packages=$own/lib/$version/site-packages

echo "Gathering ckpttrace, Python and their libraries in $stage" >&2
rm -rf -- "$stage"
install -D "$python/bin/$version" "$own/bin/python"
mkdir "$own/lib" "$own/licenses"
cp -R "$python/lib/$version" "$standard"
(cd "$standard" && rm -rf site-packages config-* curses distutils ensurepip idlelib lib2to3 pydoc_data sqlite3 test \
	tkinter turtle* unittest venv lib-dynload/{_curses,_sqlite3,_test,_tkinter,_xx,_crypt,nis,readline,xx}*)

# Copy those of conda-forge's libraries that some files load, and those that they load in turn.
copy_needs() {
	local library
	for library in $(readelf --dynamic "$@" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
		if [[ -e $python/lib/$library && ! -e $own/lib/$library ]]; then
			cp -L "$python/lib/$library" "$own/lib/"
			copy_needs "$own/lib/$library"
		fi
	done
}
# Wheels expect a system to have the C++ runtime.
cp -L "$python"/lib/{libstdc++.so.6,libgcc_s.so.1} "$own/lib/"
copy_needs "$own/bin/python" "$standard"/lib-dynload/*
for file in "bin/$version" $(cd "$own" && echo lib/*.so*); do
	record=$(grep -lF "\"$file\"" "$python"/conda-meta/*.json)
	licenses=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")/info/licenses
	# GCC's runtime libraries install their licence instead.
	[[ -d $licenses ]] || licenses=$python/share/licenses
	cp -RT "$licenses" "$own/licenses/$(basename "$record" .json)"
done

# Left to itself, pip would choose wheels for this machine's C library. RHEL 8 has glibc 2.28.
# Python looks for time zones only under its prefix and in the package tzdata.
"$builder" -I -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-compile \
	--only-binary=:all: --platform=manylinux{2014,_2_{17..28}}_"$machine" --target "$packages" "$wheel" tzdata
# The scripts and the note on the wheel name the place where they were built.
rm -rf -- "${packages:?}/bin" "$packages"/ckpttrace-*.dist-info/direct_url.json
# rich needs the first three only for source code and Markdown. The rest is for Spark, and for developing numpy.
(cd "$packages" && rm -rf [pP]ygments* markdown_it* mdurl* duckdb/experimental \
	numpy/{distutils,f2py,testing} numpy/_core/{_simd,*_tests}.*.so)
# The libraries of numpy and psycopg were rewritten by patchelf, and strip can break such files.
find "$own" \( -name 'numpy*' -o -name 'psycopg*' \) -prune -o -type f \( -name '*.so*' -o -name python \) \
	-exec "${STRIP:-strip}" --strip-unneeded {} +
find "$standard" \( -name __pycache__ -o -name tests -o -name '*.py[ix]' -o -name '*.[ach]' \) -prune -exec rm -rf {} +
# Bytecode that is not checked against the source survives any copy, so root never writes beside it.
"$builder" -I -B -m compileall -q -j 0 --invalidation-mode unchecked-hash -s "$stage" "$standard"

PYTHONPATH=$(echo "$tools"/lib/python3*/site-packages) "${DEVELOPMENT_PYTHON:-$own/bin/python}" -B \
	scripts/packaging/manuals.py "$stage/share"
install -d "$stage/share/doc/ckpttrace"
cp -R README.md LICENSE docs scripts/deploy/{alerts.yml,daemonset.yml,dashboard.json} "$stage/share/doc/ckpttrace/"
cat - LICENSE <<'NOTE' | tee "$own/licenses/ckpttrace" >"$stage/share/doc/ckpttrace/copyright"
Python and its shared libraries have their licences in lib/ckpttrace/licenses,
and each Python library has its own in its .dist-info directory. The recorder
is linked statically with glibc, libbpf, libelf, zstd and zlib, under their
licences. ckpttrace's own licence follows.

NOTE
install -D -m 644 -t "$stage/lib/systemd/system" scripts/deploy/ckpttrace-watch.service
chmod -R u=rwX,go=rX "$stage"
