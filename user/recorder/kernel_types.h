/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the running kernel offers, by its BTF and by trying, never by its version. */
#pragma once

#include "events.h"
#include "util.h"

/* Fails if the kernel has no BTF. */
struct kernel_facts kernel_open(void);
bool has_tracepoint(const char *name);
/* Whether the kernel, or that module if it is loaded, describes the struct. */
bool has_struct(const char *module, const char *name);
/* A perf event on a system call's tracepoint, such as "sys_enter_fsync", or -1 with errno set. */
int open_syscall_tracepoint(const char *name);
void kernel_close(void);
