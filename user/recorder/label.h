/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Words that rows refer to by a number, such as a session's names or a stack. The number is their hash. */
#pragma once

#include "util.h"

struct label {
	__u64 id;
	char *members;
	__u32 sent_in;
	bool sent;
};

/* Takes over the text, which holds members of a JSON object, each after a comma. */
void label_set(struct label *label, struct text *members);
void label_free(struct label *label);
