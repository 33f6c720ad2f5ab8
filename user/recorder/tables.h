/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Collect rows into blocks, and account for every one that is lost. For the draining thread only. */
#pragma once

#include "rows.h"

/* `first` and `last` are the times that the row covers. */
void add_row(enum block_kind kind, const void *row, __u64 first, __u64 last);
void add_loss(enum event_kind kind, __u64 count, __u64 first, __u64 last);
/* Hand every open block to the writer. */
void close_tables(void);

/* These two are for any thread. */
__u64 rows_kept(void);
__u64 events_lost(void);
