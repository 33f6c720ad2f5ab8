/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The cluster's directories and the disks under them: what the programs are told to trace. */
#pragma once

#include "util.h"

/* Finds them, or fails. */
void storage_open(void);
/* Finds new tablespaces, and everything again if the server has `started`. True if anything is new. */
bool storage_scan(bool started);
/* Whether this file is on a filesystem of the cluster other than "/". */
bool storage_could_be_unmounted(int fd);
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
