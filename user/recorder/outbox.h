/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Rows and labels on their way from the sampling thread to the draining one, which stores them. */
#pragma once

#include "rows.h"
#include "util.h"

/* Words that rows refer to by a number, such as a session's names or a stack. The number is their hash. */
struct label {
	__u64 id;
	char *members;
	__u32 sent_in;
	bool sent;
};

/* Takes over the text, which holds members of a JSON object, each after a comma. */
void label_set(struct label *label, struct text *members);
/* The number for a row, or 0 if the label is not set. */
__u64 label_use(struct label *label);
void label_free(struct label *label);

void outbox_add(enum block_kind kind, const void *row);
/* What was added becomes visible together, so that a trace never ends with half a round. */
void outbox_send(void);
/* For the draining thread. Rows that end after `until` are dropped. */
void outbox_store(__u64 until);
