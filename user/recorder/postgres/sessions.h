/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Read each server process's wait event and names from its memory. This answers a part of target.h. */
#pragma once

#include "target.h"

/* For the main thread: tell the sampling one of a new postmaster or binary. */
void sessions_follow(void);
/* Null, or the name of what is missing for the server's memory to be read. */
const char *activity_lacks(void);

bool read_activity(struct activity **all, size_t count);
bool read_logged(const struct activity *activity, __u64 *bytes, __u64 *pages);
void forget_activity(struct activity *activity);
