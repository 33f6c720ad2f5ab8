/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the recorder needs to know of the target, which is the program being traced. The files in postgres/
 * answer for PostgreSQL, and main.c alone includes their headers.
 */
#pragma once

#include "events.h"
#include "util.h"

/* The process whose control group holds the target's limits. */
int target_pid(void);
/* For a task that belongs to the target, from its command line. */
enum role role_of_title(const char *title);
/* Print the members that describe the target, each after a comma: for a snapshot, and for a sample. */
void describe_target(FILE *out);
void sample_target(FILE *out);
/* The draining thread passes on each mark and each finished call. */
void progress_mark(const struct mark_event *mark);
void progress_call(const struct call_event *call);
