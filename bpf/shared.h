/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the programs have in common. The global functions are defined in shared.bpf.c. */
#pragma once

#include "events.h"
#include "kernel.h"
#include "target.bpf.h"

#define OUTLINE_RING_SIZE (2 << 20)

struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, OUTLINE_RING_SIZE);
};
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, struct task_state);
} tasks SEC(".maps");

/* Marks and names have a ring to themselves, so that a flood of I/O cannot cost the outline. */
struct ring events SEC(".maps");
struct ring outline SEC(".maps");

struct scope scope;
__u64 lost[EV_KINDS];
__u32 may_wake; /* set by the recorder before it sleeps */
const volatile __u32 events_ring_size = 0;
/* No program is the target. Every thread that writes under a root becomes a member. */
const volatile bool any_writer = false;

/*
 * Global functions, which the verifier checks once each, on their own. Old kernels let them take
 * only numbers, so kernel addresses are passed as such.
 */
int root_on_filesystem(__u64 superblock);
int root_on_device(__u32 dev);
__u64 identify_file(__u64 inode);
int announce_task(__u32 writes);
int add_task(__u32 tid);
int drop_open_call(void);

/* A classic tracepoint's program ends with this. Were it to return 0, perf would not get the event. */
#define PASS_ON(result) ((void)(result), 1)

static __always_inline void count_lost(__u8 kind)
{
	if (scope.recording && kind < EV_KINDS)
		__sync_fetch_and_add(&lost[kind], 1);
}

/* The recorder polls. Waking it costs an interrupt, so that is done once, when the ring is filling. */
static __always_inline __u64 wakeup_flag(void *ring, __u32 ring_size)
{
	if (!may_wake || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) <= ring_size / 4)
		return BPF_RB_NO_WAKEUP;
	may_wake = false;
	return BPF_RB_FORCE_WAKEUP;
}

/* The last quarter of the outline ring is kept for the borders of phases. */
static __always_inline bool outline_has_room(__u8 kind_at_stake)
{
	if (bpf_ringbuf_query(&outline, BPF_RB_AVAIL_DATA) < OUTLINE_RING_SIZE / 4 * 3)
		return true;
	count_lost(kind_at_stake);
	return false;
}

static __always_inline void emit_to(void *ring, __u32 ring_size, void *event, __u64 size, __u8 kind)
{
	if (!scope.recording)
		return;
	*(__u8 *)event = kind;
	if (bpf_ringbuf_output(ring, event, size, wakeup_flag(ring, ring_size)))
		count_lost(kind);
}
#define emit(event, kind) emit_to(&events, events_ring_size, event, sizeof(*(event)), kind)
#define emit_outline(event, kind) emit_to(&outline, OUTLINE_RING_SIZE, event, sizeof(*(event)), kind)

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline bool is_kernel_thread(void)
{
	struct task_struct *current = current_task();

	return BPF_CORE_READ(current, flags) & PF_KTHREAD;
}

static __always_inline __u32 current_tid(void)
{
	return bpf_get_current_pid_tgid();
}

/* The first 8 bytes of the running task's name. The helper pads it, as kernels with direct reads do. */
static __always_inline __u64 current_name(void)
{
	__u64 name[2];

#ifdef DIRECT_READS
	bpf_core_read(name, sizeof(*name), &current_task()->comm);
#else
	bpf_get_current_comm(name, sizeof(name));
#endif
	return name[0];
}

static __always_inline struct task_state *known_task(void)
{
	__u32 tid = current_tid();

	return bpf_map_lookup_elem(&tasks, &tid);
}

/* A program may name a thread, or run another program, after its first write. */
static __always_inline bool is_announced(struct task_state *task)
{
	return task && task->epoch == scope.epoch && (!any_writer || task->name == current_name());
}

/* From what known_task gave: the state, made and announced on first sight. Null on exit or with no room. */
static __always_inline struct task_state *announced(struct task_state *task)
{
	if (is_announced(task) && task->title != TITLE_AWAITED)
		return task;
	announce_task(false);
	return known_task();
}

static __always_inline struct task_state *this_task(void)
{
	return announced(known_task());
}

/* With no roots in scope, no task has it. */
static __always_inline bool has_target_name(void)
{
	return scope.root_count && (any_writer || is_target_name(current_name()));
}

/* As this_task, but null outside the target. Most tasks on a host leave at the first test. */
static __always_inline struct task_state *target_task(__u8 kind_at_stake)
{
	struct task_state *task;

	if (!has_target_name())
		return NULL;
	task = known_task();
	if (!is_announced(task) || (!any_writer && task->title != TITLE_SET)) {
		announce_task(false);
		task = known_task();
	}
	if (!task)
		count_lost(kind_at_stake);
	return task && task->member ? task : NULL;
}

/* As target_task, for a task that is writing or syncing one of the target's files. */
static __always_inline struct task_state *writing_task(void)
{
	struct task_state *task;

	if (!any_writer)
		return target_task(EV_CALL);
	task = known_task();
	if (!is_announced(task) || !task->member) {
		announce_task(true);
		task = known_task();
	}
	if (!task)
		count_lost(EV_CALL);
	return task;
}

/* The id of a file under one of the roots, or else 0. */
static __always_inline __u64 traced_file(struct inode *inode)
{
	__u64 id;

	if (root_on_filesystem((__u64)BPF_CORE_READ(inode, i_sb)) < 0 || (__u64)inode == scope.own_inode)
		return 0;
	id = identify_file((__u64)inode);
	return FILE_OWNER(id) == OWNER_DATA || FILE_OWNER(id) == OWNER_WAL ? id : 0;
}

static __always_inline bool works_in_first_root(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, fs, pwd.dentry, d_inode) == scope.roots[ROOT_DATA].inode;
}

static __always_inline struct file *file_of_fd(__u32 fd)
{
	struct task_struct *task = current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* A 59-bit hash of device, inode and generation, shifted to leave room for the owner and FILE_SCRATCH. */
static __always_inline __u64 file_number(__u32 dev, __u64 ino, __u32 generation)
{
	__u64 hash = (ino + 1) * 0x9e3779b97f4a7c15ull;

	hash ^= hash >> 32;
	hash = (hash + ((__u64)dev << 32 | generation)) * 0xd6e8feb86659fd93ull;
	hash ^= hash >> 29;
	return hash << (FILE_OWNER_BITS + 2) >> 2;
}
