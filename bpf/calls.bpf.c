// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The target's writes and syncs of its own files: one record for each, sent when it returns. */
#include "shared.h"

/* The recorder scans this for calls that are taking long. */
struct call_event running_calls[CALL_SLOTS];

/* Processes that block together often have neighbouring ids, so a task's slots lie far apart. */
#define SLOT_TRIES 8
#define SLOT(tid, try) (&running_calls[((tid) + (try)*521) % CALL_SLOTS])

static __always_inline void take_slot(const struct call_event *call)
{
#pragma unroll
	for (__u32 try = 0; try < SLOT_TRIES; try++) {
		struct call_event *slot = SLOT(call->tid, try);

		if (slot->call == CALL_NONE) {
			*slot = *call;
			return;
		}
	}
	count_lost(EV_PENDING);
}

static __always_inline void close_call(struct call_event *call)
{
	call->call = CALL_NONE;
#pragma unroll
	for (__u32 try = 0; try < SLOT_TRIES; try++) {
		struct call_event *slot = SLOT(call->tid, try);

		if (slot->tid == call->tid && slot->call != CALL_NONE) {
			/* Half written by its next user, the slot must not look like an old call. */
			slot->time = 1ull << 62;
			slot->call = CALL_NONE;
			return;
		}
	}
}

/* The kernel skipped the program for its return. Left open, it would seem to hang for ever. */
__noinline int drop_open_call(void)
{
	struct task_state *task = known_task();

	if (task && task->call.call != CALL_NONE) {
		count_lost(EV_CALL);
		close_call(&task->call);
	}
	return 0;
}

static __always_inline int enter(enum call what, __u32 fd, __u64 offset, __u64 bytes, __u32 flags)
{
	struct task_state *task = target_task(EV_CALL);
	struct call_event *call;
	struct inode *inode;
	struct file *file;
	__u64 id;

	if (!task)
		return 0;
	call = &task->call;
	if (call->call != CALL_NONE)
		drop_open_call();
	before_target_call(task);
	file = file_of_fd(fd);
	inode = BPF_CORE_READ(file, f_inode);
	if (root_on_filesystem((__u64)BPF_CORE_READ(inode, i_sb)) < 0)
		return 0;
	id = identify_file((__u64)inode);
	if (FILE_OWNER(id) != OWNER_DATA && FILE_OWNER(id) != OWNER_WAL)
		return 0;

	call->owner = FILE_OWNER(id);
	call->tid = current_tid();
	call->file = id;
	call->offset = what == CALL_WRITE ? BPF_CORE_READ(file, f_pos) : offset;
	call->bytes = bytes > ~0u ? ~0u : bytes;
	call->buffer = what == CALL_PWRITE && call->owner == OWNER_DATA ? buffer_being_written(task) : -1;
	call->flags = flags;
	if (what <= CALL_PWRITEV) {
		__u32 opened = BPF_CORE_READ(file, f_flags);

		call->flags |=
		        (opened & O_DSYNC ? CALLFLAG_DSYNC : 0) | (opened & O_DIRECT ? CALLFLAG_DIRECT : 0);
		task->direct_sent = 0;
	}
	call->duration = 0;
	call->result = 0;
	call->call = what;
	call->time = bpf_ktime_get_ns();
	take_slot(call);
	if ((what == CALL_FSYNC || what == CALL_FDATASYNC) && task->phase && call->owner == OWNER_DATA)
		emit(call, EV_PENDING);
	return 0;
}

SEC("tp")
int enter_write(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_WRITE, ctx->args[0], 0, ctx->args[2], 0));
}

SEC("tp")
int enter_pwrite64(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_PWRITE, ctx->args[0], ctx->args[3], ctx->args[2], 0));
}

/* The length of several vectors is known only from the result. */
SEC("tp")
int enter_writev(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_WRITE, ctx->args[0], 0, 0, 0));
}

SEC("tp")
int enter_pwritev2(struct syscall_trace_enter *ctx)
{
	__u64 offset = ctx->args[3], vector[2] = {}; /* its start and length */
	enum call what = CALL_OF_PWRITEV2(ctx->args[2], offset);

	if (what == CALL_PWRITE && has_target_name())
		bpf_probe_read_user(vector, sizeof(vector), (void *)ctx->args[1]);
	return PASS_ON(enter(what, ctx->args[0], offset, vector[1], FLAGS_OF_PWRITEV2(ctx->args[5])));
}

SEC("tp")
int enter_pwritev(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_PWRITEV, ctx->args[0], ctx->args[3], 0, 0));
}

/* A program may extend its files with it, so a full disk can show here first. */
SEC("tp")
int enter_fallocate(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_FALLOCATE, ctx->args[0], ctx->args[2], ctx->args[3], 0));
}

SEC("tp")
int enter_sync_file_range(struct syscall_trace_enter *ctx)
{
	return PASS_ON(
	        enter(CALL_SYNC_FILE_RANGE, ctx->args[0], ctx->args[1], ctx->args[2], ctx->args[3] & 7));
}

SEC("tp")
int enter_fsync(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_FSYNC, ctx->args[0], 0, 0, 0));
}

SEC("tp")
int enter_fdatasync(struct syscall_trace_enter *ctx)
{
	return PASS_ON(enter(CALL_FDATASYNC, ctx->args[0], 0, 0, 0));
}

static __always_inline int leave(long result)
{
	struct task_state *task = has_target_name() ? known_task() : NULL;
	struct call_event *call;

	if (!task || task->call.call == CALL_NONE)
		return 0;
	call = &task->call;
	call->duration = bpf_ktime_get_ns() - call->time;
	call->result = result;
	if (call->call <= CALL_PWRITEV && call->result >= 0)
		call->bytes = call->result;
	emit(call, EV_CALL);
	close_call(call);
	return 0;
}

/* Attached to the exit of each call above. */
SEC("tp")
int exit_call(struct syscall_trace_exit *ctx)
{
	return PASS_ON(leave(ctx->ret));
}

/*
 * Never attached: the recorder runs it for a call that began before the programs were attached, and
 * again with CALL_NONE if the process turns out to have moved on. The arguments are the call.
 */
SEC("raw_tp")
int register_blocked_call(struct bpf_raw_tracepoint_args *ctx)
{
	union {
		struct call_event call;
		__u64 words[sizeof(struct call_event) / sizeof(__u64)];
	} given;
	struct task_state *task;

#pragma unroll
	for (__u32 i = 0; i < sizeof(given) / sizeof(__u64); i++)
		given.words[i] = ctx->args[i];
	add_task(given.call.tid);
	task = bpf_map_lookup_elem(&tasks, &given.call.tid);
	if (!task)
		return 0;
	if (given.call.call == CALL_NONE) {
		if (task->call.flags & CALLFLAG_BEGAN_EARLIER)
			task->call.call = CALL_NONE;
#pragma unroll
		for (__u32 try = 0; try < SLOT_TRIES; try++) {
			struct call_event *slot = SLOT(given.call.tid, try);

			if (slot->tid == given.call.tid && slot->flags & CALLFLAG_BEGAN_EARLIER)
				slot->call = CALL_NONE;
		}
	} else if (task->call.call == CALL_NONE) {
		task->call = given.call;
		take_slot(&given.call);
	}
	return 0;
}
