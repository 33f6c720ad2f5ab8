// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * All that the programs know of PostgreSQL: the course of a checkpoint, and which tasks and files are its
 * own.
 *
 * Every probe is on an entry, never a return: a return probe can kill
 * a process under seccomp, and an error leaves a checkpoint by longjmp without returning.
 */
#include "syscall.h"

#include <bpf/usdt.bpf.h>

/* CheckpointWriteDelay's sleep, in every version. */
#define NAP_MS 100

/* Read a variable of the server. Going by the start of its code holds across restarts. */
static __always_inline bool read_server(void *to, __u32 size, __s64 at)
{
	struct task_struct *task = current_task();

	return at && !bpf_probe_read_user(to, size, (char *)BPF_CORE_READ(task, mm, start_code) + at);
}

static __always_inline void emit_mark(struct task_state *task, enum mark what, __s64 a, __s64 b)
{
	struct task_struct *current = current_task();
	struct mark_event e = {
	        .what = what,
	        .sequence = what <= MARK_END ? ++task->marks : task->marks,
	        .tid = current_tid(),
	        .time = bpf_ktime_get_ns(),
	        .cpu = BPF_CORE_READ(current, se.sum_exec_runtime),
	        .a = a,
	        .b = b,
	};

	emit_outline(&e, EV_MARK);
}

static __always_inline int mark(enum mark what, __s64 a, __s64 b)
{
	struct task_state *task = target_task(EV_MARK);

	if (task && outline_has_room(EV_MARK))
		emit_mark(task, what, a, b);
	return 0;
}

/* Any phase opens the checkpoint, since the recording may have begun after its start. */
static __always_inline int enter_phase(enum mark what, __s64 a, __s64 b)
{
	struct task_state *task = target_task(EV_MARK);

	if (task) {
		task->phase = what;
		emit_mark(task, what, a, b);
	}
	return 0;
}

/* Never attached: the recorder runs it for a checkpoint that it finds under way. */
SEC("raw_tp")
int register_running_phase(struct bpf_raw_tracepoint_args *ctx)
{
	__u32 tid = ctx->args[0];
	struct task_state *task;

	add_task(tid);
	task = bpf_map_lookup_elem(&tasks, &tid);
	if (task && !task->phase)
		task->phase = ctx->args[1];
	return 0;
}

/* These two also run for a checkpoint that is then skipped. Only a write phase proves it real. */
SEC("uprobe")
int BPF_KPROBE(on_checkpoint, int flags)
{
	return enter_phase(MARK_START, flags, 0);
}

SEC("uprobe")
int BPF_KPROBE(on_restartpoint, int flags)
{
	return enter_phase(MARK_START, flags, 1);
}

SEC("uprobe")
int on_write_phase(void *ctx)
{
	return enter_phase(MARK_WRITE, 0, 0);
}

SEC("uprobe")
int on_sync_phase(void *ctx)
{
	return enter_phase(MARK_SYNC, 0, 0);
}

SEC("uprobe")
int on_cleanup_phase(void *ctx)
{
	return enter_phase(MARK_CLEANUP, 0, 0);
}

/* Reached from everything that can follow a checkpoint, so the first to run closes it. */
static __always_inline int end_checkpoint(bool only_if_finished)
{
	struct task_state *task = known_task();
	struct stats_event e = {};
	bool finished;

	if (!task || !task->phase)
		return 0;
	read_server(&e.stats, sizeof(e.stats), scope.stats_at);
	if (only_if_finished && !e.stats.end_us)
		return 0;
	/* Where the server's figures cannot be read, one that got as far as its clean-up counts as finished.
	 */
	finished = scope.stats_at ? e.stats.end_us != 0 : task->phase == MARK_CLEANUP;
	task->phase = 0;
	e.tid = current_tid();
	e.time = bpf_ktime_get_ns();
	emit_mark(task, MARK_END, finished, 0);
	if (scope.stats_at)
		emit_outline(&e, EV_STATS);
	return 0;
}

/*
 * For each call in the clean-up. The server stops its clock and then writes the log line, which may
 * block. After a shutdown or a recovery, it also does other work before it reaches any probe.
 */
__noinline int end_if_finished(void)
{
	return end_checkpoint(true);
}

SEC("uprobe")
int on_end(void *ctx)
{
	return end_checkpoint(false);
}

/* The process's memory is still there to read. */
ON_ENTRY(exit_group)
{
	return end_checkpoint(false);
}

SEC("tp_btf/sched_process_exit")
int on_exit(void *ctx)
{
	struct task_state *task = known_task();
	__u32 tid = current_tid();

	if (!task)
		return 0;
	if (task->phase)
		emit_mark(task, MARK_END, 0, 0);
	drop_open_call();
	bpf_map_delete_elem(&tasks, &tid);
	return 0;
}

/* On AbortCurrentTransaction, which runs after an error and not for ROLLBACK. */
SEC("uprobe")
int on_failure(void *ctx)
{
	struct task_state *task = target_task(EV_WAIT);

	if (task)
		task->failures++;
	return 0;
}

/* The probes below are attached to the checkpointer's process alone. */

/*
 * On WaitEventSetWait, since link-time optimisation inlines WaitLatch, and may inline what marks the end.
 * With another timeout it is no nap, but a wait for someone's I/O on a buffer or for the next checkpoint.
 */
SEC("uprobe")
int BPF_KPROBE(on_latch_wait, void *set, long timeout_ms)
{
	struct task_state *task = known_task();

	if (task && task->phase == MARK_CLEANUP)
		end_checkpoint(scope.stats_at || timeout_ms <= NAP_MS);
	return timeout_ms == NAP_MS ? mark(MARK_NAP, 0, 0) : 0;
}

/* Other sleeps are commit_delay's and those for a spinlock. */
SEC("uprobe")
int BPF_KPROBE(on_sleep, long microseconds)
{
	return microseconds == NAP_MS * 1000 ? mark(MARK_NAP, 0, 0) : 0;
}

SEC("usdt")
int BPF_USDT(on_listed, int all_buffers, int to_write)
{
	return mark(MARK_LISTED, to_write, 0);
}

SEC("usdt")
int on_sort_start(void *ctx)
{
	return mark(MARK_SORT_START, 0, 0);
}

SEC("usdt")
int BPF_USDT(on_sort_done, int buffers, int sorted)
{
	return mark(MARK_SORT_DONE, buffers, sorted);
}

SEC("usdt")
int BPF_USDT(on_batch_done, int buffers, int calls)
{
	return mark(MARK_BATCH, buffers, calls);
}

SEC("usdt")
int BPF_USDT(on_nap_start, int progress)
{
	return mark(MARK_NAP_START, progress, 0);
}

SEC("usdt")
int on_nap_done(void *ctx)
{
	return mark(MARK_NAP_DONE, 0, 0);
}

SEC("usdt")
int on_wal_cleanup_start(void *ctx)
{
	return mark(MARK_WAL_CLEANUP_START, 0, 0);
}

SEC("usdt")
int BPF_USDT(on_wal_cleanup_done, int removed, int recycled)
{
	return mark(MARK_WAL_CLEANUP_DONE, removed, recycled);
}

/* From here on: the answers to target.bpf.h. */

/* As the first 8 bytes of a name. Packages up to 15 start the server under either. */
#define NAME_POSTGRES 0x7365726774736f70ull
#define NAME_POSTMASTER 0x7473616d74736f70ull
#define NAME_PGSQL_TM 0x6d745f6c71736770ull

static __always_inline bool is_target_name(__u64 name)
{
	return name == scope.comm || name == NAME_POSTGRES || name == NAME_POSTMASTER;
}

static __always_inline enum title current_title(void)
{
	struct task_struct *current = current_task();
	struct task_struct *leader = BPF_CORE_READ(current, group_leader);
	__u64 start[2], name = 0;

	/* The threads that io_uring adds to a process have names of their own, such as iou-wrk-123. */
	bpf_core_read(&name, sizeof(name), &leader->comm);
	if (!has_target_name() && !is_target_name(name))
		return TITLE_NONE;
	bpf_probe_read_user(start, sizeof(start), (char *)BPF_CORE_READ(current, mm, arg_start));
	return start[0] == NAME_POSTGRES && (char)start[1] == ':' ? TITLE_SET : TITLE_AWAITED;
}

/* A WAL file is made as xlogtemp.PID and renamed each time it is reused, so its name is part of its id. */
static __always_inline __u64 segment_number(struct inode *inode, __u64 number)
{
	struct dentry *name = first_name(inode);
	__u64 words[4] = {};

	bpf_probe_read_kernel_str(words, sizeof(words), BPF_CORE_READ(name, d_name.name));
	number = file_number(0, number ^ words[0], 0);
	number = file_number(0, number ^ words[1], 0);
	return file_number(0, number ^ words[2], 0);
}

/*
 * A query's temporary files are pgsql_tmpPID.N, or lie in a folder of such a name. This is PID, or else 0.
 * A hash join makes hundreds of them, which no report tells apart.
 */
__noinline __u32 pid_in_temporary(__u64 address)
{
	struct dentry *dentry = (struct dentry *)address;
	union {
		__u64 start;
		char text[24];
	} name = {};
	__u32 pid = 0;

	bpf_probe_read_kernel_str(&name, sizeof(name), BPF_CORE_READ(dentry, d_name.name));
	if (name.start != NAME_PGSQL_TM)
		return 0;
#pragma unroll
	for (int i = sizeof("pgsql_tmp") - 1; i < 17; i++) {
		if (name.text[i] < '0')
			break;
		pid = 10 * pid + name.text[i] - '0';
	}
	return pid;
}

static __always_inline __u64 target_file_id(struct inode *inode, __u64 number, int root)
{
	struct dentry *name = first_name(inode);
	__u32 pid = 0;

	if (root == ROOT_WAL && !any_writer)
		return segment_number(inode, number) | OWNER_WAL;
	if (!any_writer)
		pid = pid_in_temporary((__u64)name) ?: pid_in_temporary((__u64)BPF_CORE_READ(name, d_parent));
	if (pid)
		return file_number(root, pid, 0) | FILE_SCRATCH | OWNER_DATA;
	/* btrfs subvolumes share a device, and repeat each other's inode numbers and generations. */
	return (number ^ root << FILE_OWNER_BITS) | OWNER_DATA;
}

static __always_inline void before_target_call(struct task_state *task)
{
	if (task->phase == MARK_CLEANUP)
		end_if_finished();
}

/* Layouts that PostgreSQL has kept since 9.5. */
#define BUFFER_DESC_SIZE 64
#define BUFFER_DESC_ID_AT 20
#define ERROR_CONTEXT_ARG_AT 16

/*
 * While it writes a shared buffer, the server has pushed an error context whose argument is the
 * buffer's descriptor. Reading that costs far less than a uprobe for each buffer, and needs no USDT.
 * A descriptor holds its own index, which proves the pointer, and with it all those below in the array.
 */
static __always_inline __s32 buffer_being_written(struct task_state *task)
{
	__u64 descriptor, descriptors, into;
	char *context;
	__s32 id;

	if (!read_server(&context, sizeof(context), scope.error_context_at) || !context ||
	    bpf_probe_read_user(&descriptor, sizeof(descriptor), context + ERROR_CONTEXT_ARG_AT))
		return -1;
	into = descriptor - task->descriptors;
	if (into < task->descriptors_proved && into % BUFFER_DESC_SIZE == 0)
		return into / BUFFER_DESC_SIZE;
	if (!read_server(&descriptors, sizeof(descriptors), scope.descriptors_at) ||
	    bpf_probe_read_user(&id, sizeof(id), (char *)descriptor + BUFFER_DESC_ID_AT) || id < 0 ||
	    descriptor != descriptors + (__u64)id * BUFFER_DESC_SIZE)
		return -1;
	task->descriptors = descriptors;
	task->descriptors_proved = descriptor - descriptors + BUFFER_DESC_SIZE;
	return id;
}
