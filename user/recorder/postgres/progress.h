/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the current checkpoint is, for status lines and snapshots. For any thread. */
#pragma once

#include "events.h"
#include "util.h"

struct progress {
	enum mark phase; /* the mark that opened it; 0 between checkpoints */
	bool start_seen, restartpoint;
	__u32 tid;                      /* 0 until a mark shows it */
	__s64 flags, written, to_write; /* -1 if unknown */
	__u64 phase_began;
	__u64 whole; /* checkpoints seen from start to end */
};

/* A checkpoint was found under way. Call it before any mark is taken. */
void progress_found(enum mark phase, bool restartpoint, __u64 phase_began, __u32 tid);
/* The draining thread passes on each mark and each finished call. */
void progress_mark(const struct mark_event *mark);
void progress_call(const struct call_event *call);
struct progress progress_now(void);
/* Null between checkpoints. */
const char *phase_name(enum mark phase);
