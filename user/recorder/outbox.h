/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Rows and labels on their way from the sampling thread to the draining one, which stores them. */
#pragma once

#include "label.h"
#include "rows.h"

/* The number for a row, or 0 if the label is not set. */
__u64 label_use(struct label *label);

void outbox_add(enum block_kind kind, const void *row);
/* What was added becomes visible together, so that a trace never ends with half a round. */
void outbox_send(void);
/* For the draining thread. Rows that end after `until` are dropped. */
void outbox_store(__u64 until);
