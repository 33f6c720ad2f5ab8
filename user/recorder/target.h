/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the recorder needs to know of the target, which is the program being traced. The files in postgres/
 * answer for PostgreSQL, and main.c alone includes their headers.
 */
#pragma once

#include "events.h"
#include "label.h"
#include "util.h"

/* The process whose control group holds the target's limits. */
int target_pid(void);
/* For a task that belongs to the target, from its name and its command line. */
enum role role_of_member(const char *comm, const char *title);
/* Print the members that describe the target, each after a comma: for a snapshot, and for a sample. */
void describe_target(FILE *out);
void sample_target(FILE *out);
/* The draining thread passes on each mark and each finished call. */
void progress_mark(const struct mark_event *mark);
void progress_call(const struct call_event *call);

/* What one of the target's processes says of itself, in its memory. The rest is for the sampling thread. */
struct activity {
	/* Set by the sampler. */
	struct task_sample task;
	bool ran; /* since the round before */
	/* Set by the target. */
	struct label who;
	bool client;      /* it serves a client, whose time counts */
	bool idle;        /* if it is asleep, then for lack of work */
	bool for_process; /* if it is asleep, then for another process, and its kernel stack says nothing */
	bool wanted;      /* another process may be waiting for it */
	__u32 event, steps, blocker, database, relation;
	__s64 query;
	void *own;
};

/* False if the target's memory cannot be read. */
bool can_read_activity(void);
/* Brings all of the target's processes up to date. False while the target is not running. */
bool read_activity(struct activity **all, size_t count);
/* The process's running totals of bytes logged and of whole pages among them, or false. */
bool read_logged(const struct activity *activity, __u64 *bytes, __u64 *pages);
void forget_activity(struct activity *activity);
