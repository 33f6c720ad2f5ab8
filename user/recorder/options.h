/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The command line. */
#pragma once

#include "events.h"
#include "util.h"

struct options {
	int postmaster;
	const char *directories[MAX_ROOTS], *output;
	size_t directory_count;
	__u64 duration_ns, checkpoints, max_size, min_free, ring_size;
	bool no_usdt, no_fentry, control, verbose, try_kernel, replay;
	int status_fd;
};

/* Exits with 2 on wrong usage. */
struct options parse_options(int argc, char **argv);
