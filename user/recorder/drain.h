/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The thread that empties the kernel's rings. It touches no file, so nothing can hold it up. */
#pragma once

#include "util.h"

void drain_start(void);
/* Call after each snapshot. */
void drain_repeat_names(void);
/* Call once the programs have stopped recording, at `end`. Stores all that is left. */
void drain_finish(__u64 end);
