/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The command line. */
#pragma once

#include "util.h"

struct options {
	int postmaster;
	const char *output;
	__u64 duration_ns, checkpoints, max_size, min_free, ring_size;
	bool no_usdt, control, verbose, try_kernel, replay;
	int status_fd;
};

/* Exits with 2 on wrong usage. */
struct options parse_options(int argc, char **argv);
