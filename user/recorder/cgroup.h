/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The I/O and memory limits of the target's control group and of those above it. */
#pragma once

#include "util.h"

/* Prints a JSON array with the name and the text of each limit file that is not empty. */
void print_quotas(FILE *out);
/* Since the last call. */
bool quotas_changed(void);
/* The millionths of the host's dirty limits that the group's memory limit leaves it, or -1 with none. */
long long dirty_share_ppm(void);
