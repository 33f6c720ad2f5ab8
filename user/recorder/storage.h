/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The cluster's directories and the disks under them: what the programs are told to trace. */
#pragma once

#include "util.h"

/* Finds them at first, and new tablespaces later. True if it found any. */
bool storage_scan(void);
/* Labels the trace's own I/O. True if it goes to a traced disk. */
bool storage_mark_output(int fd);
/* False for a probe of a filesystem that the cluster is known not to use. */
bool storage_needs(const char *probe);

/* Each prints a JSON array. */
void print_roots(FILE *out);
void print_disks(FILE *out);
void print_disk_names(FILE *out);
void print_diskstats(FILE *out);
void print_disk_totals(FILE *out);
