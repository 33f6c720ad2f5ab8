#!/usr/bin/env bash
# Lay out what an installation holds, for any prefix. The distributions lack most of the Python libraries,
# so they go into a private environment on the system's interpreter.
# Usage, from the top of the checkout: stage.sh PYTHON TOOLS_VENV WHEEL STAGE
set -euo pipefail
umask 022
python=$1 tools=$2 wheel=$3 stage=$4
own=$stage/lib/ckpttrace

echo "Gathering ckpttrace and its Python libraries in $stage" >&2
rm -rf -- "$stage"
# By its versioned name, so that the libraries never meet an interpreter that they were not built for.
"$(realpath "$("$python" -c 'import sys; print(sys.executable)')")" -m venv --without-pip "$own"
"$tools/bin/pip" --python "$own/bin/python" install --quiet --disable-pip-version-check --no-compile "$wheel"
packages=$(echo "$own"/lib/python3*/site-packages)

# The scripts, the note on the wheel and the venv's command line all name the place where they were built.
find "$own/bin" -type f -delete
sed -i '/^command =/d' "$own/pyvenv.cfg"
rm -rf -- "${own:?}/include" "$packages"/ckpttrace-*.dist-info/direct_url.json
find "$packages/numpy" -name tests -prune -exec rm -rf {} +
# Checked by hash, so that no copy makes them stale and root never writes beside them.
"$own/bin/python" -I -B -m compileall -q -f -j 0 --invalidation-mode checked-hash -s "$stage" "$packages"

PYTHONPATH=$packages "$tools/bin/python" -B scripts/packaging/manuals.py "$stage/share"
install -d "$stage/share/doc/ckpttrace"
cp -R README.md LICENSE docs scripts/deploy/alerts.yml "$stage/share/doc/ckpttrace/"
install -D -m 644 -t "$stage/lib/systemd/system" scripts/deploy/ckpttrace-watch.service
chmod -R u=rwX,go=rX "$stage"
