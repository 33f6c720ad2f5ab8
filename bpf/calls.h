/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What system calls and asynchronous requests have in common. */
#pragma once

#include "syscall.h"

#define OVERLAYFS_MAGIC 0x794c7630

/* A write through an overlay goes to the file in its upper layer, whose dentry follows the overlay's inode.
 */
static __always_inline struct inode *written_inode(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct super_block *superblock = BPF_CORE_READ(inode, i_sb);
	struct dentry *upper = NULL;

	if (!any_writer || BPF_CORE_READ(superblock, s_magic) != OVERLAYFS_MAGIC ||
	    root_on_filesystem((__u64)superblock) >= 0)
		return inode;
	read_kernel(&upper, sizeof(upper), (char *)inode + bpf_core_type_size(struct inode));
	return BPF_CORE_READ(upper, d_inode);
}

/* All but the time, for a call on the file `id`. An offset of -1 is the file's position. */
static __always_inline void describe_call(struct call_event *call, enum call what, struct file *file,
                                          __u64 id, __u64 offset, __u64 bytes, __u32 flags)
{
	*call = (struct call_event){
	        .owner = id ? FILE_OWNER(id) : OWNER_DATA,
	        .tid = current_tid(),
	        .file = id,
	        .offset = offset,
	        .bytes = bytes > ~0u ? ~0u : bytes,
	        .buffer = -1,
	        .flags = flags,
	};
	if (what <= CALL_PWRITEV) {
		__u32 opened = BPF_CORE_READ(file, f_flags);

		if (opened & O_APPEND)
			call->offset = BPF_CORE_READ(file, f_inode, i_size);
		else if ((__s64)offset == -1)
			call->offset = BPF_CORE_READ(file, f_pos);
		call->flags |=
		        (opened & O_DSYNC ? CALLFLAG_DSYNC : 0) | (opened & O_DIRECT ? CALLFLAG_DIRECT : 0);
	}
	call->call = what;
}

static __always_inline void end_call(struct call_event *call, long result)
{
	call->duration = bpf_ktime_get_ns() - call->time;
	call->result = result;
	if (call->call <= CALL_PWRITEV && call->result >= 0)
		call->bytes = call->result;
}

static __always_inline struct task_times times_so_far(void)
{
	struct task_struct *task = current_task();

	return (struct task_times){BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw),
	                           BPF_CORE_READ(task, se.sum_exec_runtime), run_delay(task)};
}

static __always_inline __u32 in_microseconds(__u64 ns)
{
	return ns / 1000 > ~0u ? ~0u : ns / 1000;
}
