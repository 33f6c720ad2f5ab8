/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Find who holds a heavyweight lock, in the server's shared memory and without taking any lock. */
#pragma once

#include "util.h"

struct lock_holder {
	__u64 proc;               /* the address of its PGPROC, or 0 if no holder stands in the way */
	__u32 database, relation; /* 0 unless the lock is on a relation, or on a part of one */
};

bool modes_conflict(int mode, int other);
/* `lock` and `waiter` are addresses in the process `pid`. */
struct lock_holder find_lock_holder(int pid, __u64 lock, int mode, __u64 waiter);
