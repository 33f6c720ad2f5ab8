// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Flusher passes, dirty throttling and journal activity on the target's filesystems. */
#include "pages.h"

#define IS_REASON(value, name) ((value) == bpf_core_enum_value(enum wb_reason, WB_REASON_##name))

__noinline int root_on_bdi(__u64 bdi)
{
	for (__u32 i = 0; i < MAX_ROOTS && i < scope.root_count; i++)
		if (scope.roots[i].bdi == bdi)
			return i;
	return -1;
}

static __always_inline enum reason stable_reason(__u32 reason)
{
	if (IS_REASON(reason, BACKGROUND))
		return REASON_BACKGROUND;
	if (IS_REASON(reason, PERIODIC))
		return REASON_PERIODIC;
	if (IS_REASON(reason, SYNC))
		return REASON_SYNC;
	if (IS_REASON(reason, VMSCAN))
		return REASON_RECLAIM;
	if (IS_REASON(reason, FS_FREE_SPACE))
		return REASON_FREE_SPACE;
	return REASON_OTHER;
}

static __always_inline struct task_state *open_span(int root)
{
	struct task_state *task;

	if (root < 0)
		return NULL;
	task = this_task();
	if (task)
		task->span_start = bpf_ktime_get_ns();
	else
		count_lost(EV_SPAN);
	return task;
}

static __always_inline int close_span(enum span what, int root, __s64 pages_left)
{
	struct task_state *task = known_task();
	struct span_event e = {.what = what, .tid = current_tid(), .root = root};

	if (root < 0 || !task || !task->span_start)
		return 0;
	e.time = task->span_start;
	e.duration = bpf_ktime_get_ns() - e.time;
	e.reason = task->reason;
	e.amount = what == SPAN_FLUSHER ? task->pages_left - pages_left : 0;
	task->span_start = 0;
	task->reason = REASON_NONE;
	emit(&e, EV_SPAN);
	return 0;
}

SEC("tp_btf/writeback_start")
int BPF_PROG(on_pass_start, struct bdi_writeback *wb, struct wb_writeback_work *work)
{
	struct task_state *task = open_span(root_on_bdi((__u64)BPF_CORE_READ(wb, bdi)));

	if (task) {
		task->reason = stable_reason(work->reason);
		task->pages_left = work->nr_pages;
	}
	return 0;
}

SEC("tp_btf/writeback_written")
int BPF_PROG(on_pass_done, struct bdi_writeback *wb, struct wb_writeback_work *work)
{
	return close_span(SPAN_FLUSHER, root_on_bdi((__u64)BPF_CORE_READ(wb, bdi)), work->nr_pages);
}

/* Fires before the sleep, so the duration is the one that the kernel chose. */
SEC("tp_btf/balance_dirty_pages")
int on_throttle(__u64 *ctx)
{
	struct bdi_writeback *wb = (struct bdi_writeback *)ctx[0];
	long pause = EITHER_ARG(ctx, kernel.pause_is_seventh, 10, 6);
	struct span_event e = {.what = SPAN_THROTTLE};
	int root;

	if (pause <= 0)
		return 0;
	root = root_on_bdi((__u64)BPF_CORE_READ(wb, bdi));
	if (root < 0 || !target_task(EV_SPAN))
		return 0;
	e.root = root;
	e.tid = current_tid();
	e.time = bpf_ktime_get_ns();
	e.duration = pause * kernel.jiffy_ns;
	emit(&e, EV_SPAN);
	return 0;
}

/* A flusher sends a neighbour's buffered writes, so this is the only sight of who made them. */
SEC("tp_btf/writeback_dirty_inode_enqueue")
int BPF_PROG(on_dirtied, struct inode *inode)
{
	int root = root_on_filesystem((__u64)BPF_CORE_READ(inode, i_sb));
	struct span_event e = {.what = SPAN_DIRTIED, .root = root};
	struct task_state *task;

	if (root < 0 || (__u64)inode == scope.own_inode || is_kernel_thread() ||
	    (BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFREG)
		return 0;
	task = this_task();
	if (!task || (task->member && !any_writer))
		return 0;
	e.tid = current_tid();
	e.time = bpf_ktime_get_ns();
	/* To the verifier a cast pointer is still a pointer, and a copy of it is a number. */
	bpf_probe_read_kernel(&e.amount, sizeof(e.amount), &inode);
	e.amount = identify_file(e.amount);
	if (!any_writer || FILE_OWNER(e.amount) != OWNER_DATA)
		emit(&e, EV_SPAN);
	return 0;
}

/* A write that no traced call makes, as through a mapping or by splice, is seen only by its dirty folios. */
static __always_inline int folio_dirtied(__u64 *ctx)
{
	struct address_space *mapping = (struct address_space *)ctx[1];
	struct inode *inode = mapping ? BPF_CORE_READ(mapping, host) : NULL;
	struct call_event e = {.call = CALL_PAGE, .owner = OWNER_DATA, .buffer = -1};
	struct task_state *task;
	__u64 folio = ctx[0], size;

	if (root_on_filesystem((__u64)BPF_CORE_READ(inode, i_sb)) < 0 || is_kernel_thread() ||
	    ((task = known_task()) && task->call.call != CALL_NONE) || !(e.file = traced_file(inode)))
		return 0;
	bpf_probe_read_kernel(&folio, sizeof(folio), &folio);
	e.offset = file_offset(folio, 0);
	e.bytes = 1u << (folio_shift(folio, 0) & 31);
	size = BPF_CORE_READ(inode, i_size);
	if (size > e.offset && size - e.offset < e.bytes)
		e.bytes = size - e.offset;
	e.result = e.bytes;
	e.tid = current_tid();
	e.time = bpf_ktime_get_ns();
	if (writing_task())
		emit(&e, EV_CALL);
	return 0;
}

SEC("tp_btf/writeback_dirty_folio")
int on_folio_dirtied(__u64 *ctx)
{
	return folio_dirtied(ctx);
}

SEC("tp_btf/writeback_dirty_page")
int on_page_dirtied(__u64 *ctx)
{
	return folio_dirtied(ctx);
}

/*
 * The filesystems may be modules, whose types old kernels do not describe. So these are classic
 * tracepoints, each of whose records starts with the filesystem's device.
 */

static __always_inline int root_of_record(char *record)
{
	__u32 dev = 0;

	bpf_probe_read_kernel(&dev, sizeof(dev), record + bpf_core_type_size(struct trace_entry));
	return root_on_device(dev);
}

SEC("tp/jbd2/jbd2_start_commit")
int on_commit_start(char *record)
{
	return PASS_ON(open_span(root_of_record(record)));
}

SEC("tp/jbd2/jbd2_end_commit")
int on_commit_done(char *record)
{
	return PASS_ON(close_span(SPAN_COMMIT, root_of_record(record), 0));
}

/* With a common header of 8 bytes or of 12, the device and its padding end here. */
#define SEQUENCE_AT 16

/*
 * Newer kernels fire the tracepoint twice for each force, with no sleep in between: first with the
 * sequence asked for, or 0 for the latest, and then with the sequence itself.
 */
static __always_inline bool is_echo(struct task_state *task, int root, __u64 sequence)
{
	struct task_struct *current = current_task();
	__u64 stamp = (BPF_CORE_READ(current, nvcsw) + 1) * MAX_ROOTS + root;
	bool echo = sequence && stamp == task->force_stamp &&
	            (!task->force_sequence || task->force_sequence == sequence);

	task->force_stamp = echo ? 0 : stamp;
	task->force_sequence = sequence;
	return echo;
}

static __always_inline int note_log_force(char *record)
{
	int root = root_of_record(record);
	struct span_event e = {.what = SPAN_LOG_FORCE, .root = root};
	struct task_state *task;
	__u64 sequence = 0;

	if (root < 0)
		return 0;
	bpf_probe_read_kernel(&sequence, sizeof(sequence), record + SEQUENCE_AT);
	task = this_task();
	if (task && is_echo(task, root, sequence))
		return 0;
	e.tid = current_tid();
	e.time = bpf_ktime_get_ns();
	emit(&e, EV_SPAN);
	return 0;
}

SEC("tp/xfs/xfs_log_force")
int on_log_force(char *record)
{
	return PASS_ON(note_log_force(record));
}
