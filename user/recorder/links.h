/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The attached programs. Each is held by a descriptor, so it goes when the recorder does, however that is. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct bpf_link;

enum link_group {
	KERNEL_LINKS = 1,
	PHASE_LINKS = 2,
	CHECKPOINTER_LINKS = 4,
	RETURN_LINKS = 8, /* for the calls that began before fexit was attached */
	ALL_PROBES = 15,
	/* They run only when they are read, so they stay until the recorder ends. */
	ITERATOR_LINKS = 16,
};

/* False if the link is null, as it is when attaching failed. `kind` and `name` say what it is on. */
bool keep_link(enum link_group group, const char *kind, const char *name, struct bpf_link *link);
/* A JSON array of what is attached now. */
void print_links(FILE *out);
void detach_links(enum link_group groups);
