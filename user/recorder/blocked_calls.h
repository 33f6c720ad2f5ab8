/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Tell the programs of calls that began before they were attached. A call that already hangs is the very
 * thing that people start a recording for.
 */
#pragma once

#include "util.h"

/* For a thread of the target, once everything is attached and before the rings are drained. */
void register_blocked_call(int pid, int tid, const char *title);
/* Lets go of the probes that only these calls needed, once they have all returned. */
void follow_blocked_calls(void);
/* The number by which the programs know a task, or 0 if it has gone. */
__u32 kernel_tid(int tid);
