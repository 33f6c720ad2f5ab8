# shellcheck shell=bash disable=SC2154
# The load and the faults of the drawn scenarios. A fault takes its length in seconds. The variables come
# from lab/scenarios/draw.py.

# shellcheck source=/dev/null
. ./steps.sh

# as APPLICATION STATEMENT...
as() {
	local application=$1
	shift
	printf '%s;\n' "$@" | PGAPPNAME=$application sql >/dev/null
}

# shop SECONDS [PGBENCH OPTION...]. The timeout ends clients that never get an answer.
shop() {
	local seconds=$1
	shift
	PGAPPNAME=shop timeout $((seconds + 2)) pgbench -n -f sell.sql -D hot="$hot" -c "$sessions" -j 2 \
		-T "$seconds" ${rate:+-R $rate} --random-seed "$REPEAT" --log "$@" || [ $? = 124 ]
}

billing() { PGAPPNAME=billing pgbench -n -f invoice.sql -c 2 -T "$1" --log --log-prefix pgbench_log.billing; }

# plant AT NAME SECONDS: the times that it prints are the truth.
plant() {
	sleep "$1"
	local began=$EPOCHREALTIME
	"${2//-/_}" "$3"
	echo "planted $2 $began $EPOCHREALTIME"
}

hold() { as "$1" BEGIN "$2" "\\! sleep $3 #" COMMIT; }
table_lock() { as migrate BEGIN 'LOCK pgbench_accounts' "SELECT pg_sleep($1)" COMMIT; }
row_lock() { hold repricing 'SELECT FROM pgbench_tellers ORDER BY tid FOR UPDATE' "$1"; }
small_application() { hold migrate 'LOCK invoices' "$1"; }
pause() { table_lock 0.2; }
outage() { table_lock "$1"; }

lock_queue() {
	hold reporting 'SELECT FROM pgbench_accounts LIMIT 1' "$1" &
	sleep 0.2
	as migrate BEGIN 'LOCK pgbench_accounts' COMMIT
	wait $!
}

# repeatedly SECONDS HELD FREE
repeatedly() {
	as migrate "DO \$\$ DECLARE until timestamptz := clock_timestamp() + '$1 s'; BEGIN
		WHILE clock_timestamp() < until LOOP
			LOCK pgbench_accounts; PERFORM pg_sleep($2); COMMIT; PERFORM pg_sleep($3);
		END LOOP; END \$\$"
}
pauses() { repeatedly "$1" 0.2 0.6; }
latency_spike() { repeatedly "$1" 0.09 0.05; }

failing() { as deploy 'UPDATE switches SET failing = true' "SELECT pg_sleep($1)" 'UPDATE switches SET failing = false'; }
larger_transactions() { as deploy 'UPDATE switches SET size = 8' "SELECT pg_sleep($1)" 'UPDATE switches SET size = 1'; }

backup_holds_lock() { as backup BEGIN 'LOCK pgbench_accounts' "SELECT pg_backup_start('lab', false)" COMMIT; }
decoy() { PGAPPNAME=backup paced_checkpoint; }

cpu_program() {
	cp "$(command -v sha256sum)" compressor
	seq $((24 + 2 * sessions)) | timeout "$1" xargs -P 200 -I{} ./compressor /dev/zero || [ $? = 124 ]
}

cpu_query() {
	echo "DO \$\$ BEGIN WHILE clock_timestamp() < now() + '$1 s' LOOP END LOOP; END \$\$" >burn.sql
	PGAPPNAME=analytics pgbench -n -f burn.sql -c $((sessions < 60 ? 24 + 2 * sessions : 144)) -t 1 >/dev/null
}

# flood SECONDS KILOBYTES
flood() {
	as etl "DO \$\$ DECLARE until timestamptz := clock_timestamp() + '$1 s'; BEGIN
		WHILE clock_timestamp() < until LOOP
			PERFORM pg_logical_emit_message(true, '', repeat('x', $2 * 1024)); COMMIT;
		END LOOP; END \$\$"
}
wal_flood() { flood "$1" 16384; }
wal_flood_on_slow_disk() { flood "$1" 2048; }

neighbour() {
	timeout "$1" bash -c "while dd if=/dev/zero of=$SCRATCH/dump bs=4M count=64 conv=fsync,notrunc status=none
		do :; done" || [ $? = 124 ]
}

# The standby is named by synchronous_standby_names, and keeps no more than the WAL.
start_standby() {
	mkdir -p standby
	PGAPPNAME=replica1 pg_receivewal --synchronous --no-loop -D standby &
	standby=$!
	sleep 0.3
}
standby_stops() {
	kill -STOP "$standby"
	sleep "$1"
	kill -CONT "$standby"
}

slow_write_phase() { decoy; }
