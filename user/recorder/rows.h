/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The tables of a trace, as docs/trace-format.md describes them. Never renumber a kind. */
#pragma once

#include <stddef.h>

#include "events.h"

#define TRACE_VERSION 1

enum block_kind {
	/* Lines of JSON. */
	BLOCK_SNAPSHOT = 1,
	BLOCK_SAMPLE = 2,
	BLOCK_NOTE = 3,
	BLOCK_FILE = 4,
	BLOCK_TASK = 5,
	BLOCK_END = 6,
	/* Columns of numbers. They are closed in this order, so an end mark is never ahead of its events. */
	BLOCK_CALL = 16,
	BLOCK_PENDING = 17,
	BLOCK_REQUEST = 18,
	BLOCK_PIECE = 19,
	BLOCK_SPAN = 20,
	BLOCK_LOSS = 21,
	BLOCK_STATS = 22,
	BLOCK_MARK = 23,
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
