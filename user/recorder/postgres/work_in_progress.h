/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Tell the programs what began before they were attached. A call that already hangs is the very thing
 * that people start a recording for.
 */
#pragma once

#include "util.h"

/* Call it once everything is attached, and before the rings are drained. */
void register_work_in_progress(void);
/* The number by which the programs know a process, or 0 if it has gone. */
__u32 kernel_tid(int pid);
