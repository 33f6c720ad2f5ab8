/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Where a write came from. A mirror or a thin volume may pass a bio on from a thread of its own, which
 * hides the sender. With direct I/O it hides the file too, since only the open call tells that. Clones
 * share the original's vectors, so the origin is noted under those at the top, and found again below.
 */
#pragma once

#include "pages.h"

#define MAX_VECS 256

struct origin_key {
	__u64 vecs, page, offset; /* the vectors' memory is reused at once, so their first is part of it */
};

struct origin {
	__u64 direct_time; /* when the call began, if it is a direct write */
	__u64 into_call;   /* the bytes of that call which come before these vectors */
	__u64 file;        /* only of an asynchronous write. `into_call` is then from the start of the file */
	__u32 tid;
	__u16 call, reason;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct origin_key);
	__type(value, struct origin);
} origins SEC(".maps");

__noinline __u32 bytes_in_vecs(__u64 vecs, __u32 count)
{
	__u32 bytes = 0;

	for (__u32 i = 0; i < MAX_VECS && i < count; i++) {
		struct bio_vec *vec = (void *)(vecs + i * bpf_core_type_size(struct bio_vec));

		bytes += BPF_CORE_READ(vec, bv_len);
	}
	return bytes;
}

static __always_inline struct origin_key origin_key(struct place place)
{
	struct vec first = read_vec(place.vecs, 0);

	return (struct origin_key){place.vecs, first.page, first.offset};
}

static __always_inline void note_sender(struct task_state *task, struct place place)
{
	struct origin origin = {.tid = current_tid(), .call = task->call.call, .reason = task->reason};
	struct origin_key key = origin_key(place);

	bpf_map_update_elem(&origins, &key, &origin, BPF_ANY);
}

static __always_inline void find_sender(struct bio_event *e, struct place place)
{
	struct origin_key key = origin_key(place);
	struct origin *origin = bpf_map_lookup_elem(&origins, &key);

	if (origin) {
		e->tid = origin->tid;
		e->call = origin->call;
		e->reason = origin->reason;
	}
}

static __always_inline bool is_writing_directly(struct task_state *task)
{
	return task && task->call.call && task->call.flags & CALLFLAG_DIRECT;
}

/* For a bio on any device, in the context of a task that is writing directly. */
static __always_inline void note_direct(struct task_state *task, struct place place, __u32 bytes)
{
	struct origin origin = {task->call.time, task->direct_sent, .tid = current_tid(),
	                        .call = task->call.call};
	struct origin_key key = origin_key(place);
	struct origin *known = bpf_map_lookup_elem(&origins, &key);
	__u32 reach;

	if (known && known->tid == origin.tid && known->direct_time == origin.direct_time)
		origin.into_call = known->into_call;
	else if (task->call.bytes && task->direct_sent >= task->call.bytes)
		return; /* a driver's own write, such as of parity */
	else
		bpf_map_update_elem(&origins, &key, &origin, BPF_ANY);
	reach = origin.into_call + bytes_in_vecs(place.vecs, place.index) + place.done + bytes;
	if (reach > task->direct_sent)
		task->direct_sent = reach;
}

/* Kernels differ in whether a direct write's size includes the bio that is being sent. */
bool dio_size_lags;

/*
 * For a bio on any device that no open call accounts for. An asynchronous direct write has its file only
 * in the filesystem's own record of it, which is known by the task that it names. True if that is noted.
 */
static __always_inline bool note_async(struct task_state *task, struct bio *bio)
{
	struct iomap_dio *dio = BPF_CORE_READ(bio, bi_private);
	struct origin origin = {.tid = current_tid(), .call = CALL_ASYNC};
	struct origin_key key;
	struct inode *inode;
	struct place place;
	__u64 start, size;

	if (!dio || BPF_CORE_READ(dio, submit.waiter) != current_task())
		return false;
	place = place_of(bio);
	key = origin_key(place);
	inode = BPF_CORE_READ(dio, iocb, ki_filp, f_inode);
	if (!(origin.file = traced_file(inode)) && task && task->member)
		origin.file = OWNER_NEIGHBOUR;
	if (!origin.file) {
		if (bpf_map_lookup_elem(&origins, &key))
			bpf_map_delete_elem(&origins, &key);
		return false;
	}
	start = BPF_CORE_READ(dio, iocb, ki_pos);
	size = BPF_CORE_READ(dio, size);
	/* A write that starts inside a block may begin with a bio of zeros, which no size includes. */
	if (!size && !(start & ((1ull << BPF_CORE_READ(inode, i_blkbits)) - 1)))
		dio_size_lags = true;
	origin.into_call = start + size - (dio_size_lags ? 0 : bio->bi_iter.bi_size) -
	                   bytes_in_vecs(place.vecs, place.index) - place.done;
	return !bpf_map_update_elem(&origins, &key, &origin, BPF_ANY);
}

/* False unless the bio is part of an asynchronous direct write, or of one that has not returned. */
static __always_inline bool find_direct(struct bio_event *e, struct place place)
{
	struct origin_key key = origin_key(place);
	struct origin *origin = bpf_map_lookup_elem(&origins, &key);
	__u64 file, start = 0;

	if (!origin)
		return false;
	if (!(file = origin->file)) {
		struct task_state *caller = bpf_map_lookup_elem(&tasks, &origin->tid);

		if (!is_writing_directly(caller) || caller->call.time != origin->direct_time)
			return false;
		file = caller->call.file;
		start = caller->call.offset;
	}
	e->tid = origin->tid;
	e->call = origin->call;
	e->owner = FILE_OWNER(file);
	e->file = file;
	e->offset = start + origin->into_call + bytes_in_vecs(place.vecs, place.index) + place.done;
	return true;
}
