/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the programs for bios and for requests have in common. */
#pragma once

#include "shared.h"

/* A disk reuses the same few requests, and filling an entry costs far less than adding and deleting one. */
#define MAX_KEPT 4096
#define MAX_IN_FLIGHT (16384 + MAX_KEPT)

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_IN_FLIGHT);
	__type(key, __u64); /* the address of the request, or of the bio that stands for one */
	__type(value, struct request_event);
} in_flight SEC(".maps");

struct disk_totals totals[MAX_DISKS];
__u64 bios_replaced; /* entries whose bio came again before its completion was seen */

/* MAX_DISKS if that disk is not traced. */
__u32 find_disk(__u32 dev);

static __always_inline enum op op_of(__u32 opf, __u32 bytes)
{
	switch (opf & REQ_OP_MASK) {
	case REQ_OP_READ:
		return OP_READ;
	case REQ_OP_WRITE:
		return bytes ? OP_WRITE : OP_EMPTY_FLUSH;
	case REQ_OP_FLUSH:
		return OP_FLUSH;
	case REQ_OP_DISCARD:
		return OP_DISCARD;
	case REQ_OP_WRITE_ZEROES:
		return OP_ZEROES;
	default:
		return OP_OTHER;
	}
}

static __always_inline __u8 flags_of(__u32 opf)
{
	return (opf & REQ_FLAG(SYNC) ? IOFLAG_SYNC : 0) | (opf & REQ_FLAG(META) ? IOFLAG_META : 0) |
	       (opf & REQ_FLAG(FUA) ? IOFLAG_FUA : 0) | (opf & REQ_FLAG(PREFLUSH) ? IOFLAG_PREFLUSH : 0);
}

static __always_inline struct request_event issued_now(__u32 disk, __u32 opf, __u64 sector, __u32 bytes)
{
	return (struct request_event){
	        .op = op_of(opf, bytes),
	        .disk = disk,
	        .flags = flags_of(opf),
	        .bytes = bytes,
	        .time = bpf_ktime_get_ns(),
	        .sector = bytes ? sector : 0,
	};
}

/*
 * Addresses are reused at once, so old state is replaced, never trusted. A failure is not a loss:
 * the completion is then recorded without its issue time.
 */
static __always_inline void store_in_flight(void *address, struct request_event e)
{
	__u64 key = (__u64)address;

	bpf_map_update_elem(&in_flight, &key, &e, BPF_ANY);
}
