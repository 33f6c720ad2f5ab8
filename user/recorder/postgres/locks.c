// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/locks.h"

#include <stddef.h>

#include "process.h"

/* The list can change while it is read, and need not end. Holders come early in it. */
#define MAX_ENTRIES 1024
#define LOCKTAG_RELATION_EXTEND 1
#define LOCKTAG_PAGE 3
#define LOCKTAG_TUPLE 4

/* The beginnings of LOCK and PROCLOCK, which are the same from 13 to 19. */
struct lock {
	__u32 fields[3];
	__u16 field4;
	__u8 type, method;
	__u32 granted, awaited;
	__u64 last, first;
};
struct proclock {
	__u64 lock, proc, leader;
	__u32 held, released;
	__u64 previous, next;
};

/* From 1, AccessShareLock, to 8, AccessExclusiveLock. */
static __u32 conflicts(int mode)
{
	static const __u16 masks[] = {0, 0x100, 0x180, 0x1e0, 0x1f0, 0x1d8, 0x1f8, 0x1fc, 0x1fe};

	return (unsigned)mode < COUNT(masks) ? masks[mode] : 0;
}

bool modes_conflict(int mode, int other)
{
	return conflicts(other) && conflicts(mode) >> other & 1;
}

struct lock_holder find_lock_holder(int pid, __u64 address, int mode, __u64 waiter)
{
	struct lock_holder found = {};
	struct proclock entry;
	struct lock lock;
	__u64 link;

	if (!read_memory(pid, address, &lock, sizeof(lock)))
		return found;
	if (lock.type <= LOCKTAG_RELATION_EXTEND || lock.type == LOCKTAG_PAGE || lock.type == LOCKTAG_TUPLE) {
		found.database = lock.fields[0];
		found.relation = lock.fields[1];
	}
	link = lock.granted & conflicts(mode) ? lock.first : 0;
	for (int left = MAX_ENTRIES; left && link && link != address + offsetof(struct lock, last); left--) {
		if (!read_memory(pid, link - offsetof(struct proclock, previous), &entry, sizeof(entry)) ||
		    entry.lock != address)
			break;
		if (entry.held & conflicts(mode) && entry.proc != waiter) {
			found.proc = entry.proc;
			break;
		}
		link = entry.next;
	}
	return found;
}
