/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The thread that samples where the target's processes spend their time, and what all tasks use. */
#pragma once

#include "util.h"

/* Notes what is missing, so call it before the first snapshot. */
/* Nothing is sampled if the target's memory cannot be read. `lacking` is then the name of what is missing. */
void sampler_open(const char *lacking);
void sampler_start(__u64 began);
/* Does not wait long, since reading a stuck process's memory can hang. */
void sampler_stop(void);
