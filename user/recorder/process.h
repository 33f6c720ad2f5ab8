/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What /proc says about one process. */
#pragma once

#include "util.h"

int open_of(int pid, const char *name, int flags);
/* Whether the process's link, such as "cwd", leads to the descriptor's file. */
bool same_file(int fd, int pid, const char *link);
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
