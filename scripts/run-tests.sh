#!/usr/bin/env bash
# Run pytest while the patched PostgreSQL builds. The first test that needs it waits for the build's lock.
# Usage: scripts/run-tests.sh [PYTEST OPTION...]     `make test` calls it, as root.
set -euo pipefail
cd "$(dirname "$0")/.."

log=$(mktemp)
nice scripts/build-postgres.sh 15 >"$log" 2>&1 &
build=$!
trap 'kill "$build" 2>/dev/null || true; rm -f "$log"' EXIT

status=0
.venv/bin/pytest -p no:cacheprovider -ra "$@" || status=$?
# 2 is Ctrl-C.
if ((status != 2)) && ! wait "$build"; then
	cat "$log" >&2
	exit 1
fi
exit "$status"
