# shellcheck shell=bash
# Run a server and the recorder around a workload, and save what the kernel itself counted.
: "${top:?}" "${recorder:?}" "${owner:?}"

as_owner=(setpriv --pdeathsig QUIT --reuid "$owner" --regid 65534 --clear-groups)

prepare_guest() {
	local scheduler=/sys/kernel/debug/sched
	PATH=/run/guest/bin:$PATH # busybox starts much faster
	# Or in a slow run a flusher wakes, and sends some of the pages.
	echo 360000 >/proc/sys/vm/dirty_expire_centisecs
	echo 0 >/proc/sys/vm/dirty_writeback_centisecs
	# Where programs can be preempted, the kernel skips one while another task is inside it. An emulated
	# CPU runs them for so long that this is common, so tasks get time slices to match.
	mount -t debugfs debugfs /sys/kernel/debug
	if [[ -e $scheduler/base_slice_ns ]]; then
		echo 1000000000 >$scheduler/base_slice_ns
		echo NO_WAKEUP_PREEMPTION >$scheduler/features
	fi
}

# As a kernel without these tracepoints would look. For guests only.
hide_jbd2() {
	mount -t tracefs tracefs /sys/kernel/tracing
	mount -t tmpfs tmpfs /sys/kernel/tracing/events/jbd2
}

# Sets `places` and `devices`.
list_filesystems() {
	local mounts mount number place
	places=() devices=()
	mapfile -t mounts </proc/self/mountinfo
	for mount in "${mounts[@]}"; do
		read -r _ _ number _ place _ <<<"$mount"
		[[ $place != "$top"/* || $mount != *' /dev/'* ]] || places+=("$place") devices+=("/sys/dev/block/$number")
	done
	mapfile -t devices < <(realpath "${devices[@]}")
}

# A freeze writes what a sync leaves for later, so no I/O is under way at the recording's edges.
settle() {
	local place
	for place in "${places[@]}"; do
		fsfreeze --freeze "$place"
		fsfreeze --unfreeze "$place"
	done
}

counters() { # PREFIX
	local name files=()
	for name in "${devices[@]##*/}"; do
		files+=(/proc/fs/jbd2/"$name"-*/info "/sys/fs/xfs/$name/stats/stats")
	done
	grep -sH -e ' transactions' -e '^log ' "${files[@]}" >"$1.journals" || true
	cp /proc/diskstats "$1.diskstats"
}

session() { # NAME BINDIR [RECORDER-OPTION...]; runs NAME.setup.sql and then, while recording, NAME.work.sql
	local data=$top/data/$1 sql=("$2/psql" -XqAt -v ON_ERROR_STOP=1 -h "$top/home" -U tester postgres)
	local server recording line
	list_filesystems
	mv "$data/pg_wal" "$top/wal/$1"
	ln -s "$top/wal/$1" "$data/pg_wal"
	"${as_owner[@]}" "$2/postgres" -D "$data" -k "$top/home" 2>"$top/home/log" &
	server=$!
	until grep -qs 'ready to accept' "$top/home/log"; do
		kill -0 $server || { cat "$top/home/log" && return 1; }
		sleep 0.5
	done
	"${sql[@]}" -f "$1.setup.sql" >"$1.paths"
	echo "$SECONDS s: $1 is set up"

	mkfifo "$top/home/$1.status"
	settle
	setpriv --pdeathsig KILL "$recorder" -p $server -o "$top/home/$1.trace" --min-free 0 --status-fd 3 "${@:3}" \
		3>"$top/home/$1.status" &
	recording=$!
	exec 4<"$top/home/$1.status"
	read -r -u 4 line
	[[ $line == *'"ready"'* ]] || { echo "$line" && "$recorder" --try-kernel --verbose "${@:3}" 2>&1 | tail -40 && return 1; }
	echo "$line" >"$1.ready"
	counters "$1.before"
	echo "$SECONDS s: recording"
	"${sql[@]}" -f "$1.work.sql" >/dev/null
	settle
	counters "$1.after"
	kill -INT $recording
	wait $recording
	kill -QUIT $server
	wait $server
	cp "$top/home/$1.trace" .
	mv "$top/home/log" "$1.log"
	echo "$SECONDS s: recorded"
}
