/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The cluster's directories: the data directory, pg_wal and the tablespaces. */
#pragma once

#include "util.h"

/* Finds them, or fails. */
void directories_open(void);
/* Finds new tablespaces, and everything again if the server has `started`. True if anything is new. */
bool directories_scan(bool started);
