// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What each task is doing. The recorder runs the iterator some twenty times a second, which puts nothing in
 * the target's path. It then watches the tasks that stay asleep, to learn who wakes them.
 */
#include "shared.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 << 10);
} wakes SEC(".maps");

/* The recorder puts a task's id into the slot that the id selects. A collision only loses a waker. */
volatile __u32 watched[WATCH_SLOTS];
/* The stack that name_stack is to print. It ends with 0 if it is not full. */
__u64 unnamed[STACK_DEPTH];

static __always_inline enum status status_of(struct task_struct *task)
{
	__u32 state = sleep_state(task);

	if (BPF_CORE_READ(task, flags) & PF_MEMALLOC)
		return STATUS_RECLAIMING;
	if (!state || state == TASK_WAKING)
		return is_over_quota(task) ? STATUS_OVER_QUOTA : STATUS_RUNNABLE;
	if (state & TASK_UNINTERRUPTIBLE)
		return STATUS_BLOCKED;
	return state & TASK_INTERRUPTIBLE ? STATUS_ASLEEP : STATUS_STOPPED;
}

static __always_inline __u8 frames_in(long bytes)
{
	return bytes > 0 && bytes <= STACK_DEPTH * (long)sizeof(__u64) ? bytes / sizeof(__u64) : 0;
}

__noinline int is_any_root_frozen(void)
{
	for (__u32 i = 0; i < MAX_ROOTS && i < scope.root_count; i++) {
		struct super_block *superblock = (struct super_block *)scope.roots[i].superblock;
		__u16 level = 0; /* an int in old kernels */

		bpf_core_read(&level, sizeof(level), &superblock->s_writers.frozen);
		if (level)
			return true;
	}
	return false;
}

SEC("iter/task")
int sample_task(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task, *leader;
	struct seq_file *out = ctx->meta->seq;
	struct task_sample s = {};
	__u64 stack[STACK_DEPTH] = {}, name[2];
	struct task_state *state;
	__s64 pages;

	if (!task || task->flags & PF_EXITING)
		return 0;
	s.tid = task->pid;
	s.pid = task->tgid;
	s.kernel = !!(task->flags & PF_KTHREAD);
	s.born = task->start_time;
	s.cpu = task->se.sum_exec_runtime;
	s.run_delay = run_delay(task);
	leader = BPF_CORE_READ(task, group_leader);
	BPF_CORE_READ_STR_INTO(&s.comm, leader, comm);
	pages = s.tid == s.pid && !s.kernel ? anonymous_pages(BPF_CORE_READ(task, mm)) : 0;
	s.resident_pages = pages > 0 ? pages : 0;
	__builtin_memcpy(name, s.comm, sizeof(name));
	s.member = !any_writer && s.tid == s.pid && is_target_name(name[0]) && works_in_first_root(task);
	if ((s.member || any_writer) && (state = bpf_map_lookup_elem(&tasks, &s.tid))) {
		s.member |= state->member && !s.kernel;
		s.failures = state->failures;
		s.call = state->call.call;
	}
	/* A freeze stops a new program when it creates its file, before it has become a writer. */
	if (any_writer && !s.member && !s.kernel && status_of(task) == STATUS_BLOCKED)
		s.member = is_any_root_frozen();
	if (s.member) {
		s.local_pid = id_as_seen_by(current_task(), task);
		s.status = status_of(task);
		s.switches = task->nvcsw + task->nivcsw;
		s.code_start = BPF_CORE_READ(task, mm, start_code);
		if (s.status == STATUS_BLOCKED || watched[s.tid % WATCH_SLOTS] == (s.tid | WATCH_STACK))
			s.depth = frames_in(bpf_get_task_stack(task, stack, sizeof(stack), 0));
	}
	bpf_seq_write(out, &s, sizeof(s));
	if (s.depth)
		bpf_seq_write(out, stack, sizeof(stack));
	return 0;
}

/* The kernel names its own addresses, which saves reading all of kallsyms. */
SEC("iter/task")
int name_stack(struct bpf_iter__task *ctx)
{
	static const char format[] = "%pB\n";

	if (ctx->meta->seq_num || !ctx->task)
		return 0;
#pragma unroll
	for (int i = 0; i < STACK_DEPTH; i++)
		if (unnamed[i])
			bpf_seq_printf(ctx->meta->seq, format, sizeof(format), &unnamed[i], sizeof(*unnamed));
	return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	__u32 tid = task->pid;
	struct task_struct *waker;
	struct wake_event *e;

	if ((watched[tid % WATCH_SLOTS] & ~WATCH_STACK) != tid)
		return 0;
	watched[tid % WATCH_SLOTS] = 0;
	if (!(e = bpf_ringbuf_reserve(&wakes, sizeof(*e), 0)))
		return 0;
	waker = current_task();
	e->tid = tid;
	e->waker_tid = current_tid();
	e->waker_pid = bpf_get_current_pid_tgid() >> 32;
	e->kernel = !!(BPF_CORE_READ(waker, flags) & PF_KTHREAD);
	e->time = bpf_ktime_get_ns();
	bpf_get_current_comm(e->comm, sizeof(e->comm));
	/* The target's processes wake each other all the time. An I/O's completion may interrupt any task. */
	e->depth = sleep_state(task) & TASK_INTERRUPTIBLE && !any_writer && has_target_name()
	                   ? 0
	                   : frames_in(bpf_get_stack(ctx, e->stack, sizeof(e->stack), 0));
	bpf_ringbuf_submit(e, BPF_RB_NO_WAKEUP);
	return 0;
}
