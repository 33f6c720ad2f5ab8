/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The names of the files and tasks in use. For the draining thread only. */
#pragma once

#include <stddef.h>

#include "events.h"

void name_file(const struct file_event *file, size_t size);
/* `members` are those of a JSON object, each after a comma. */
void name_label(__u64 id, const char *members);
void name_task(const struct task_event *task);
/* -1 if the task has not been announced. */
int role_of(__u32 tid);
/* The kernel announces only what is being used, so a call that hangs keeps its names through this. */
void keep_names(__u32 tid, __u64 file);

/* After a snapshot: store again the names of the last interval, and forget older ones. */
void repeat_names(void);
void close_names(void);
