# shellcheck shell=bash
# The steps that the cause-* experiments share. Sizes change with $REPEAT, which is also the seed.

sql() { psql -XqAt -v ON_ERROR_STOP=1 "$@"; }

# sized N: 1, 1.25, 0.875 and 1.125 times N, in turn.
sized() {
	local eighths=(9 8 10 7)
	echo $(($1 * eighths[REPEAT % 4] / 8))
}

# dirty PAGES [STEP]: change that many pages of `bulk`, or every STEPth of them.
dirty() { sql -c "UPDATE bulk SET n = n + 1 WHERE id < $1 AND id % ${2:-1} = 0"; }

# Starting a backup is the one way to ask for a checkpoint that is paced like a timed one. It also pads
# the WAL segment to its end, which on a slow disk is a stall of its own unless segments are small.
paced_checkpoint() { sql -c "SELECT pg_backup_start('lab', false)" >/dev/null; }

# A drawn scenario sets the number of $sessions, and a $lead of calm seconds. It reads the clients' log.
calm_for() { sleep $(($1 + ${lead:-0})); }

# clients SECONDS [PGBENCH OPTION...]
clients() {
	local seconds=$(($1 + ${lead:-0}))
	shift
	[ $# -gt 0 ] || set -- -f commit.sql
	PGAPPNAME=shop pgbench -n -M prepared -c "${sessions:-4}" -D sessions="${sessions:-4}" -T "$seconds" -P 1 \
		--progress-timestamp --random-seed "$REPEAT" ${sessions:+--log} "$@"
}
