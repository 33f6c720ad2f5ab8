/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Read each server process's wait event and names from its memory. This answers a part of target.h. */
#pragma once

/* For the main thread: tell the sampling one of a new postmaster or binary. */
void sessions_follow(void);
