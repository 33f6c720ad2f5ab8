/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The thread that encodes, compresses and writes blocks, so that nothing else waits for the file. */
#pragma once

#include "options.h"
#include "rows.h"

/* Creates the trace if it has a name. Returns its descriptor. */
int writer_open(const struct options *options);
void writer_start(void);

/* Takes over `content`, rows or lines. False if it had to be dropped because the file is not keeping up. */
bool writer_put(enum block_kind kind, void *content, size_t size, __u32 count, __u64 first, __u64 last);
/* As writer_put, for one line that was printed after line_begin. */
FILE *line_begin(struct text *line, __u64 time);
void line_put(enum block_kind kind, struct text *line, __u64 time);

/* Replaces --min-free. */
void writer_keep_free(__u64 bytes);
__u64 writer_bytes(void);
/* Why the recording has to stop, or null. */
const char *writer_stop_reason(void);
/* Writes what is queued and the end block. Fails if any write did. */
void writer_finish(const char *reason, __u64 time);
