// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "label.h"

#include <stdlib.h>
#include <string.h>

#define LABEL_BITS 48

void label_set(struct label *label, struct text *members)
{
	__u64 id;

	text_close(members);
	id = hash_bytes(members->bytes, members->size) >> (64 - LABEL_BITS);
	free(label->members);
	/* A stream's text lies at the start of its large buffer. Kept there, each label would leave a hole.
	 */
	label->members = strcpy(allocate(members->size + 1), members->bytes);
	free(members->bytes);
	label->sent &= id == label->id;
	label->id = id;
}

void label_free(struct label *label)
{
	free(label->members);
	*label = (struct label){};
}
