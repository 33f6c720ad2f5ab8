/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The tables of a trace, as docs/trace-format.md describes them. Never renumber a kind. */
#pragma once

#include <stddef.h>

#include "events.h"

#define TRACE_VERSION 2

enum block_kind {
	/* Lines of JSON. */
	BLOCK_SNAPSHOT = 1,
	BLOCK_SAMPLE = 2,
	BLOCK_NOTE = 3,
	BLOCK_FILE = 4,
	BLOCK_TASK = 5,
	BLOCK_END = 6,
	BLOCK_LABEL = 7,
	/* Columns of numbers. They are closed in this order, so an end mark is never ahead of its events. */
	BLOCK_CALL = 16,
	BLOCK_PENDING = 17,
	BLOCK_REQUEST = 18,
	BLOCK_PIECE = 19,
	BLOCK_SPAN = 20,
	BLOCK_LOSS = 21,
	BLOCK_STATS = 22,
	BLOCK_MARK = 23,
	/* These are samples, and do not count as events. */
	BLOCK_WAIT = 24,
	BLOCK_WAKE = 25,
	BLOCK_USAGE = 26,
	BLOCK_WORK = 27,
	BLOCK_KINDS,
};

/* Calls, spans, marks and stats are stored as the kernel sends them. */

struct request_row {
	__u64 serial, time, duration, queued, sector, file;
	__u32 bytes, tid;
	__u16 bios, back_merges, front_merges, request_merges, splits, requeues;
	__u8 disk, op, flags, owner, role, call, reason;
};

/* An extent of a data file in one write request. */
struct piece_row {
	__u64 request, time, file, offset, sector;
	__u32 bytes, tid;
	__u8 disk, starts_bio, role, call, reason, folio_shift;
};

struct loss_row {
	__u64 time, duration, count;
	__u8 kind;
};

/* Each of the next four begins with its time and duration. `who` and `stack` are labels. */

/* A process of the target that was not idle at the end of a round of sampling. */
struct wait_row {
	__u64 time, duration, who, stack;
	__s64 query;
	__u32 pid, event, blocker, database, relation;
	__u8 status, stuck;
};

/* A long sleep, and the process that ended it. */
struct wake_row {
	__u64 time, duration, who;
	__u32 pid, waker;
};

/* What any task of the host used. */
struct usage_row {
	__u64 time, duration, who, resident, wal;
	__u32 pid, cpu_us, run_delay_us, images;
};

/* What the clients with one label did in a round. A row with no label marks the round itself. */
struct work_row {
	__u64 time, duration, who;
	__u32 cpu_us, steps, failures, sessions;
};

struct column {
	const char *name;
	size_t offset, size;
	int is_signed;
};

struct layout {
	size_t row_size;
	enum event_kind lost_as;
	const struct column *columns; /* ends with a null name */
};

/* row_size is 0 for the kinds that hold JSON. */
extern const struct layout layouts[BLOCK_KINDS];
