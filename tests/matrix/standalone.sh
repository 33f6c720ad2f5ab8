#!/usr/bin/env bash
# In a guest: use the standalone file as its owner would, and leave what it printed and recorded.
# Usage: standalone.sh FILE BINDIR OWNER
set -euo pipefail
file=$1 data=/run/disks/data/buffered
export PGHOST=/tmp PGUSER=tester PGDATABASE=postgres PATH=$PATH:$2
sql=(psql -XqAt -v ON_ERROR_STOP=1)

"$file" --help >help
setpriv --reuid "$3" --regid 65534 --clear-groups postgres -D $data -k /tmp -N 20 2>/run/log &
until pg_isready -q; do
	kill -0 $! || { cat /run/log && exit 1; }
	sleep 0.5
done
"${sql[@]}" -c 'CREATE TABLE t (n int, pad text) WITH (fillfactor = 10)' \
	-c "INSERT INTO t SELECT 0, repeat('x', 700) FROM generate_series(1, 100)" -c CHECKPOINT
"$file" record -D $data -o /run/trace --min-free 0 --force-checkpoint -- "${sql[@]}" -c 'UPDATE t SET n = 1'
"$file" report --json /run/trace >report.json
"$file" query --csv 'SELECT buffers FROM checkpoints' /run/trace >query.csv
cp /run/trace .
