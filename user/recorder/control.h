/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Commands on standard input, as docs/trace-format.md describes them. */
#pragma once

#include "util.h"

/* Reads what has arrived. False once the input has ended. */
bool control_read(void);
/* The word given to `stop`, or null. */
const char *control_stop_reason(void);
/* Hands the notes so far to the writer. */
void close_notes(void);
