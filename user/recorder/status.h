/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Status lines and errors, as docs/trace-format.md describes them. */
#pragma once

#include "util.h"

/* With -1, errors go to standard error and there are no status lines. */
void status_use(int fd);
/* Print the members to the file that this returns, then send the line. */
FILE *status_begin(struct text *line, const char *event);
void status_send(struct text *line);

/* Say what failed and what to do next, and exit with 1. */
PRINTF(2) __attribute__((noreturn)) void fail(const char *hint, const char *format, ...);
