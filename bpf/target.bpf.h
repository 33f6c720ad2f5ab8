/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the programs for calls, writeback and block I/O need to know of the target, which is the program
 * being traced. postgres.bpf.c answers for PostgreSQL, and no other file knows it.
 */
#pragma once

#include "events.h"
#include "kernel.h"

/* A new process has its parent's title at first, and may write to a file before it sets its own. */
enum title {
	TITLE_NONE, /* it does not have the target's name */
	TITLE_AWAITED,
	TITLE_SET,
};

/* `name` is the first 8 bytes of a task's. */
static __always_inline bool is_target_name(__u64 name);
static __always_inline enum title current_title(void);
/* The id, with its owner, of a file under one of the target's directories. `number` is its inode's hash. */
static __always_inline __u64 target_file_id(struct inode *inode, __u64 number, int root);
/* Runs at the entry of each traced system call of the target. */
static __always_inline void before_target_call(struct task_state *task);
/* Which of its own buffers the task is writing with pwrite, or -1. */
static __always_inline __s32 buffer_being_written(struct task_state *task);
