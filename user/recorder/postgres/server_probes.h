/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Attach the programs to the server's executable. */
#pragma once

#include "util.h"

/* The phases, in every process that runs the executable, so that they hold through a restart. */
void attach_phases(bool use_usdt);
/* Probes that would fire too often anywhere but in the checkpointer. */
void attach_checkpointer(bool use_usdt);
/* Fails unless the kernel takes a uprobe, which is tried on the recorder itself. */
void try_uprobe(void);
/* "patched", "usdt" or "uprobes": the best kind of probe in use. */
const char *server_probe_kind(void);
