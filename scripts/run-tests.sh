#!/usr/bin/env bash
# Run pytest while the patched PostgreSQL builds. The first test that needs it waits for the build's lock.
# Usage: scripts/run-tests.sh [PYTEST OPTION...]     `make test` calls it, as root.
set -euo pipefail
cd "$(dirname "$0")/.."

log=$(mktemp)
nice scripts/build-postgres.sh 15 >"$log" 2>&1 &
build=$!
trap 'kill "$build" 2>/dev/null || true; rm -f "$log"' EXIT

# Live tests mostly wait, so there is one worker more than there are CPUs. Those marked `alone` look at
# the whole machine, and follow the rest. Pytest exits with 5 when a selection is empty.
pytest=(.venv/bin/pytest -p no:cacheprovider -ra)
shared=0 alone=0
"${pytest[@]}" -m 'not alone' -n $(($(nproc) < 4 ? $(nproc) + 1 : 4)) --dist loadgroup "$@" || shared=$?
if ((shared != 2)); then "${pytest[@]}" -m alone "$@" || alone=$?; fi
status=$((shared == 5 ? alone : shared ? shared : alone == 5 ? 0 : alone))
# 2 is Ctrl-C.
if ((status != 2)) && ! wait "$build"; then
	cat "$log" >&2
	exit 1
fi
exit "$status"
