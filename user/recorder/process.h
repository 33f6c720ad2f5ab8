/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What /proc and its memory say about one process. */
#pragma once

#include "util.h"

int open_of(int pid, const char *name, int flags);

/* All zero for a file that is not there. */
struct file_id {
	__u64 dev, inode;
};
/* Follows links, such as /proc/PID/cwd. */
PRINTF(1) struct file_id file_at(const char *path_format, ...);
bool same_file(struct file_id a, struct file_id b);

/* Counted from 1, as proc(5) does. */
__u64 stat_field(int pid, int field);

struct system_call {
	int number;
	__u64 arguments[6];
};
/* False unless the process is asleep inside a system call. */
bool blocked_in(int pid, struct system_call *call);
/* How often it has left a CPU. If it is asleep and this has not changed, it has not run. */
long long switches(int pid);

bool read_memory(int pid, __u64 address, void *to, size_t size);

/* Reads that are made together. Those of neighbouring addresses then cost one system call. */
struct reads {
	struct wanted_read *at;
	size_t count, room;
};
/* `to` is left as it is if the read fails. */
void add_read(struct reads *reads, __u64 address, void *to, size_t size);
void make_reads(struct reads *reads, int pid);
