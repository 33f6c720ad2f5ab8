/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the running kernel offers, by its BTF and by trying, never by its version. */
#pragma once

#include "events.h"
#include "util.h"

/* Fails if the kernel has no BTF. */
struct kernel_facts kernel_open(void);
/* Whether one dirty page has the filesystem write all of a large folio. */
bool writes_whole_folios(const char *filesystem);
bool has_function(const char *name);
/* In a form that the programs can read. */
bool has_tracepoint(const char *name);
/* Whether fentry and fexit programs can be attached to this function. */
bool takes_fexit(const char *function);
/* A perf event on a tracepoint such as "syscalls/sys_enter_fsync", or -1 with errno set. */
int open_classic_tracepoint(const char *name);
void kernel_close(void);
