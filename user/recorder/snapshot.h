/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The JSON blocks that describe the host and the target: snapshots and samples. */
#pragma once

#include "util.h"

/* All that a reader needs to start here. `began` is when the recording did. */
void put_snapshot(__u64 time, __u64 began);

/* The counters, read at once and stored later. `edge` names an end of the recording, or is null. */
struct sample {
	__u64 time;
	struct text line;
};
void take_sample(struct sample *sample, const char *edge);
void put_sample(struct sample *sample);
