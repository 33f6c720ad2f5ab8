/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the programs have in common. The definitions are in shared.bpf.c. */
#pragma once

#include "events.h"
#include "kernel.h"

struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2 << 20);
};
struct task_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, struct task_state);
};

/* Marks and names have a ring to themselves, so that a flood of I/O cannot cost the outline. */
extern struct ring events SEC(".maps");
extern struct ring outline SEC(".maps");
extern struct task_map tasks SEC(".maps");

extern struct scope scope;
extern __u64 lost[EV_KINDS];

/*
 * Global functions, which the verifier checks once each, on their own. Old kernels let them take
 * only numbers, so kernel addresses are passed as such.
 */
int root_on_filesystem(__u64 superblock);
__u64 identify_file(__u64 inode);
int announce_task(void);

static __always_inline void count_lost(__u8 kind)
{
	if (scope.recording && kind < EV_KINDS)
		__sync_fetch_and_add(&lost[kind], 1);
}

/* The recorder polls. Waking it costs an interrupt, so that waits until the ring is filling. */
static __always_inline __u64 wakeup_flag(void *ring)
{
	bool filling =
	        bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 4;

	return filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline void emit_to(void *ring, void *event, __u64 size, __u8 kind)
{
	if (!scope.recording)
		return;
	*(__u8 *)event = kind;
	if (bpf_ringbuf_output(ring, event, size, wakeup_flag(ring)))
		count_lost(kind);
}
#define emit(ring, event, kind) emit_to(&(ring), event, sizeof(*(event)), kind)

static __always_inline __u32 current_tid(void)
{
	return bpf_get_current_pid_tgid();
}

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline struct task_state *known_task(void)
{
	__u32 tid = current_tid();

	return bpf_map_lookup_elem(&tasks, &tid);
}

/* The running task's state, made and announced on first sight. Null if it is exiting or there is no room. */
static __always_inline struct task_state *this_task(void)
{
	struct task_state *task = known_task();

	if (task && task->epoch == scope.epoch)
		return task;
	announce_task();
	return known_task();
}

/* As this_task, but null outside the cluster. Most tasks on a host leave at the first test. */
static __always_inline struct task_state *server_task(__u8 kind_at_stake)
{
	__u64 comm[2];
	struct task_state *task;

	bpf_get_current_comm(comm, sizeof(comm));
	if (comm[0] != scope.comm)
		return NULL;
	task = this_task();
	if (!task)
		count_lost(kind_at_stake);
	return task && task->member ? task : NULL;
}

static __always_inline struct file *file_of_fd(__u32 fd)
{
	struct task_struct *task = current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* Read a variable of the server. Going by the start of its code holds across restarts. */
static __always_inline bool read_server(void *to, __u32 size, __s64 at)
{
	struct task_struct *task = current_task();

	return at && !bpf_probe_read_user(to, size, (char *)BPF_CORE_READ(task, mm, start_code) + at);
}
