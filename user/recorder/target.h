/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the recorder needs to know of the target. The files in postgres/ answer for a PostgreSQL cluster, and
 * those in directory/ for whoever writes under some directories. main.c chooses one.
 */
#pragma once

#include "events.h"
#include "label.h"
#include "options.h"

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

/* Those that print add members to a JSON object, each after a comma. */
struct target {
	/* For the main thread, in this order. The programs are loaded after `open`. */
	void (*open)(const struct options *options);
	void (*find_roots)(void);
	void (*attach)(void);
	void (*begin)(void); /* optional: the recording has just begun */
	/* Runs four times a second. True if the roots have changed. */
	bool (*follow)(void);
	bool (*is_done)(void); /* optional */
	/* The process whose control group holds the target's limits, or 0. */
	int (*pid)(void);
	/* Each is optional. */
	void (*print_ready)(FILE *out), (*print_status)(FILE *out, __u64 now);
	void (*print_snapshot)(FILE *out), (*print_sample)(FILE *out);

	/* For the draining thread. A role comes from a member's name and its command line. */
	enum role (*role_of_member)(const char *comm, const char *title);
	void (*take_mark)(const struct mark_event *mark),
	        (*take_call)(const struct call_event *call); /* optional */

	/* For the sampling thread. This brings all the members up to date. False if the target is not
	 * running. */
	bool (*read_activity)(struct activity **all, size_t count);
	/* Optional: the process's running totals of bytes logged and of whole pages among them, or false. */
	bool (*read_logged)(const struct activity *activity, __u64 *bytes, __u64 *pages);
	void (*forget_activity)(struct activity *activity); /* optional */
};

extern const struct target *target, postgres_target, directory_target;
