/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The thread that empties the kernel's rings. It touches no file, so nothing can hold it up. */
#pragma once

#include "events.h"
#include "util.h"

void drain_open(void);
void drain_start(__u64 began);
/* Counts as lost an event that came while no probe was there to see it. */
void drain_missed(enum event_kind kind, __u64 since);
/* Call after each snapshot. */
void drain_repeat_names(void);
/* Call once the programs have stopped recording, at `end`. Stores all that is left. */
void drain_finish(__u64 end);
