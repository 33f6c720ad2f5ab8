// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The target's writes and syncs of its own files: one record for each, sent when it returns. */
#include "calls.h"

#define MS_SYNC 4
#define SLOW_CALL 10000000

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

/* Every traced call starts here. False for a task that cannot be the target's. */
static __always_inline bool may_trace(struct task_state **task)
{
	*task = any_writer ? known_task() : target_task(EV_CALL);
	if (*task && (*task)->call.call != CALL_NONE)
		drop_open_call();
	if (*task)
		before_target_call(*task);
	return *task || any_writer;
}

static __always_inline void open_call(struct task_state *task)
{
	task->direct_sent = 0;
	if (any_writer)
		task->called_at = times_so_far();
	task->call.time = bpf_ktime_get_ns();
	take_slot(&task->call);
}

static __always_inline int enter_file(struct task_state *task, enum call what, struct file *file,
                                      __u64 offset, __u64 bytes, __u32 flags)
{
	__u64 id = traced_file(written_inode(file));

	if (!id || (any_writer && !(task = writing_task())) || !task)
		return 0;
	describe_call(&task->call, what, file, id, offset, bytes, flags);
	if (what == CALL_PWRITE && FILE_OWNER(id) == OWNER_DATA && !(id & FILE_SCRATCH))
		task->call.buffer = buffer_being_written(task);
	open_call(task);
	if ((what == CALL_FSYNC || what == CALL_FDATASYNC) && task->phase && FILE_OWNER(id) == OWNER_DATA)
		emit(&task->call, EV_PENDING);
	return 0;
}

static __always_inline int enter(enum call what, __u32 fd, __u64 offset, __u64 bytes, __u32 flags)
{
	struct task_state *task;

	return may_trace(&task) ? enter_file(task, what, file_of_fd(fd), offset, bytes, flags) : 0;
}

/* A call that syncs every file. Its caller does not become a writer by that. */
static __always_inline int enter_all(enum call what)
{
	struct task_state *task;

	if (may_trace(&task) && (task = announced(task))) {
		describe_call(&task->call, what, NULL, 0, 0, 0, 0);
		open_call(task);
	}
	return 0;
}

/* The CPU time is brought up to date only at ticks and switches, so a tick's worth may be from before. */
static __always_inline void note_waiting(struct task_state *task)
{
	struct task_times now = times_so_far();
	__u64 ran = now.cpu - task->called_at.cpu, lasted = task->call.duration;

	if (now.switches == task->called_at.switches)
		return;
	if (task->call.flags & CALLFLAG_BEGAN_EARLIER) {
		task->call.waited_us = in_microseconds(lasted);
		return;
	}
	ran = ran > kernel.jiffy_ns ? ran - kernel.jiffy_ns : 0;
	task->call.waited_us = lasted > ran ? in_microseconds(lasted - ran) : 0;
	task->call.delay_us = in_microseconds(now.run_delay - task->called_at.run_delay);
}

/* The recorder takes each sum out once its period is over, so a task is alone with its own. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, CALL_SLOTS);
	__type(key, struct sum_key);
	__type(value, struct call_event);
} sums SEC(".maps");

/* False if the call is to be sent by itself. */
static __always_inline bool add_to_sum(struct call_event *call)
{
	struct sum_key key = {call->file, call->tid, SUM_PERIOD(call->time + call->duration)};
	struct call_event *sum, first;

	if (!(call->file & FILE_SCRATCH) || call->call > CALL_PWRITEV || call->result < 0 ||
	    call->duration >= SLOW_CALL || !scope.recording)
		return false;
	if (!(sum = bpf_map_lookup_elem(&sums, &key))) {
		first = *call;
		first.offset = 1;
		first.flags |= CALLFLAG_SUM;
		return !bpf_map_update_elem(&sums, &key, &first, BPF_NOEXIST);
	}
	if ((sum->bytes + (__u64)call->bytes) >> 31)
		return false;
	sum->offset++;
	sum->duration += call->duration;
	sum->result = sum->bytes += call->bytes;
	return true;
}

static __always_inline int leave(long result)
{
	struct task_state *task = has_target_name() ? known_task() : NULL;

	if (!task || task->call.call == CALL_NONE)
		return 0;
	end_call(&task->call, result);
	if (any_writer)
		note_waiting(task);
	if (!add_to_sum(&task->call))
		emit(&task->call, EV_CALL);
	close_call(&task->call);
	return 0;
}

#define ON_CALL(call) ON_EXIT(call, leave) ON_ENTRY(call)

ON_CALL(write)
{
	return enter(CALL_WRITE, arg[0], -1, arg[2], 0);
}

ON_CALL(pwrite64)
{
	return enter(CALL_PWRITE, arg[0], arg[3], arg[2], 0);
}

/* The length of several vectors is known only from the result. */
ON_CALL(writev)
{
	return enter(CALL_WRITE, arg[0], -1, 0, 0);
}

ON_CALL(pwritev)
{
	return enter(CALL_PWRITEV, arg[0], arg[3], 0, 0);
}

ON_CALL(pwritev2)
{
	__u64 vector[2] = {}; /* its start and length */
	enum call what = CALL_OF_PWRITEV2(arg[2], arg[3]);

	if (what == CALL_PWRITE && has_target_name())
		bpf_probe_read_user(vector, sizeof(vector), (void *)arg[1]);
	return enter(what, arg[0], arg[3], vector[1], FLAGS_OF_PWRITEV2(arg[5]));
}

/* A program may extend its files with it, so a full disk can show here first. */
ON_CALL(fallocate)
{
	return enter(CALL_FALLOCATE, arg[0], arg[2], arg[3], 0);
}

ON_CALL(sync_file_range)
{
	return enter(CALL_SYNC_FILE_RANGE, arg[0], arg[1], arg[2], arg[3] & 7);
}

ON_CALL(fsync)
{
	return enter(CALL_FSYNC, arg[0], 0, 0, 0);
}

ON_CALL(fdatasync)
{
	return enter(CALL_FDATASYNC, arg[0], 0, 0, 0);
}

ON_CALL(syncfs)
{
	struct file *file = file_of_fd(arg[0]);

	return root_on_filesystem((__u64)BPF_CORE_READ(file, f_inode, i_sb)) < 0 ? 0 : enter_all(CALL_SYNCFS);
}

ON_CALL(sync)
{
	return enter_all(CALL_SYNC);
}

/*
 * These calls also wait for their source, and may share blocks instead of writing any. So the page cache
 * tells what they wrote, and only their failures are recorded.
 */
static __always_inline int enter_copy(__u32 fd)
{
	struct file *file = file_of_fd(fd);
	__u64 id = traced_file(written_inode(file));
	struct task_state *task = id ? writing_task() : NULL;

	if (task)
		task->copying_to = id;
	return 0;
}

static __always_inline int leave_copy(long result)
{
	struct task_state *task = known_task();
	struct call_event call;

	if (!task || !task->copying_to)
		return 0;
	describe_call(&call, CALL_COPY, NULL, task->copying_to, 0, 0, 0);
	task->copying_to = 0;
	call.time = bpf_ktime_get_ns();
	call.result = result;
	if (result == -ENOSPC || result == -EDQUOT || result == -EIO || result == -EROFS)
		emit(&call, EV_CALL);
	return 0;
}

#define ON_COPY(call, out)                                                                                   \
	ON_EXIT(call, leave_copy) ON_ENTRY(call)                                                             \
	{                                                                                                    \
		return enter_copy(arg[out]);                                                                 \
	}

ON_COPY(sendfile64, 0)
ON_COPY(splice, 2)
ON_COPY(copy_file_range, 2)

struct mapped {
	struct file *file;
	__u64 at; /* an address, and then its offset in the file */
};

static long find_mapped(struct task_struct *task, struct vm_area_struct *vma, struct mapped *found)
{
	found->file = BPF_CORE_READ(vma, vm_file);
	found->at += (BPF_CORE_READ(vma, vm_pgoff) << kernel.page_shift) - BPF_CORE_READ(vma, vm_start);
	return 0;
}

/* Without MS_SYNC it does nothing. */
ON_CALL(msync)
{
	struct mapped found = {.at = arg[0]};
	struct task_state *task;

	if (!(arg[2] & MS_SYNC) || !may_trace(&task))
		return 0;
	/* That fails while another thread is changing the process's mappings. */
	if (bpf_find_vma(bpf_get_current_task_btf(), found.at, find_mapped, &found, 0) == -EBUSY && task &&
	    task->member)
		count_lost(EV_CALL);
	return enter_file(task, CALL_MSYNC, found.file, found.at, arg[1], 0);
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
		task->member |= any_writer && given.call.file;
		take_slot(&given.call);
	}
	return 0;
}
