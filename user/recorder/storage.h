/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The target's directories and the disks under them: what the programs are told to trace. */
#pragma once

#include "util.h"

void storage_open(void);
/*
 * Traces the directory that is open as `fd`, under the name `path`. With `only_if_mounted`, a new one is left
 * out if it is on the first one's filesystem. True if that changed anything.
 */
bool storage_set_root(const char *path, int fd, bool only_if_mounted);
/* Stops tracing the directories that have been deleted or unmounted. */
void storage_forget_removed(void);
/* Whether this file is on a filesystem of the target other than "/". */
bool storage_could_be_unmounted(int fd);
/* Labels the trace's own I/O. True if it goes to a traced disk. */
bool storage_mark_output(int fd);
/* False for a probe of a filesystem that the target is known not to use. */
bool storage_needs(const char *probe);

/* Each prints a JSON array. */
void print_roots(FILE *out);
void print_disks(FILE *out);
void print_disk_names(FILE *out);
void print_diskstats(FILE *out);
void print_disk_totals(FILE *out);
