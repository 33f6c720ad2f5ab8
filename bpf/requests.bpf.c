// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Requests, from issue to completion: one record for each, sent when it completes. */
#include "block.h"

__u32 kept_entries;

__noinline __u32 find_disk(__u32 dev)
{
	for (__u32 i = 0; i < MAX_DISKS && i < scope.disk_count; i++)
		if (scope.disks[i].dev == dev)
			return i;
	return MAX_DISKS;
}

static __always_inline void emit_completion(struct request_event *e, bool failed)
{
	__u64 disk = e->disk;

	barrier_var(disk); /* or clang checks a copy, and the verifier sees no bound on the index */
	if (!scope.recording || disk >= MAX_DISKS || e->op == OP_OTHER)
		return;
	if (e->op == OP_FLUSH) {
		__sync_fetch_and_add(&totals[disk].flushes, 1);
	} else if (e->op != OP_READ && e->op != OP_DISCARD) {
		__sync_fetch_and_add(&totals[disk].write_requests, 1);
		__sync_fetch_and_add(&totals[disk].write_bytes, e->bytes);
	}
	if (!(e->flags & IOFLAG_END_UNSEEN))
		e->duration = bpf_ktime_get_ns() - e->time;
	if (failed)
		e->flags |= IOFLAG_ERROR;
	emit(e, EV_REQUEST);
}

/* Null if no issue was seen at that address. */
static __always_inline struct request_event *find_in_flight(void *address)
{
	__u64 key = (__u64)address;
	struct request_event *issued = bpf_map_lookup_elem(&in_flight, &key);

	return issued && issued->time ? issued : NULL;
}

static __always_inline void complete_in_flight(void *address, struct request_event *issued, bool failed)
{
	__u64 key = (__u64)address;

	emit_completion(issued, failed);
	if (issued->kept)
		issued->time = 0;
	else
		bpf_map_delete_elem(&in_flight, &key);
}

SEC("tp_btf/block_rq_issue")
int on_issue(__u64 *ctx)
{
	struct request *rq = REQUEST_ARG(ctx);
	__u32 disk = find_disk(request_disk_number(rq));
	__u64 key = (__u64)rq;
	struct request_event *earlier, e;

	if (disk >= MAX_DISKS)
		return 0;
	earlier = bpf_map_lookup_elem(&in_flight, &key);
	/* After a partial completion the request has shrunk, so keep the extent of its first issue. */
	if (earlier && earlier->time && earlier->requeued) {
		earlier->requeued = false;
		earlier->time = bpf_ktime_get_ns();
		return 0;
	}
	/* The kernel can skip a program, most of all in an interrupt. A reused request has completed. */
	if (earlier && earlier->time && earlier->time >= scope.began) {
		earlier->flags |= IOFLAG_END_UNSEEN;
		emit_completion(earlier, false);
	}
	e = issued_now(disk, rq->cmd_flags, rq->__sector, rq->__data_len);
	if (earlier && earlier->kept) {
		e.kept = true;
		*earlier = e;
		return 0;
	}
	if (kept_entries < MAX_KEPT) {
		e.kept = true;
		__sync_fetch_and_add(&kept_entries, 1);
	}
	store_in_flight(rq, e);
	return 0;
}

/* Never attached: at its end the recorder asks this of each request that it still takes to be in flight. */
SEC("raw_tp")
int is_idle(struct bpf_raw_tracepoint_args *ctx)
{
	struct request *rq = (struct request *)ctx->args[0];

	return BPF_CORE_READ(rq, state) == MQ_RQ_IDLE;
}

/* Never attached: the number of a disk that sysfs shows without one, from a descriptor of its folder. */
SEC("raw_tp")
int learn_disk(struct bpf_raw_tracepoint_args *ctx)
{
	struct file *folder = file_of_fd(ctx->args[0]);
	struct gendisk *disk = disk_of_folder(BPF_CORE_READ(folder, f_inode));

	return BPF_CORE_READ(disk, major) << 20 | BPF_CORE_READ(disk, first_minor);
}

SEC("tp_btf/block_rq_requeue")
int on_requeue(__u64 *ctx)
{
	__u64 key = (__u64)REQUEST_ARG(ctx);
	struct request_event *e = bpf_map_lookup_elem(&in_flight, &key);

	if (e) {
		e->requeued = true;
		e->requeues++;
	}
	return 0;
}

SEC("tp_btf/block_rq_complete")
int on_complete(__u64 *ctx)
{
	struct request *rq = (struct request *)ctx[0];
	__u32 disk = find_disk(request_disk_number(rq)), left = rq->__data_len, done = ctx[2];
	bool failed = (__u8)ctx[1] != 0;
	struct request_event e = {}, *issued;

	if (disk >= MAX_DISKS || done < left)
		return 0;
	e.op = op_of(rq->cmd_flags, left);
	if (e.op == OP_EMPTY_FLUSH) {
		/*
		 * A write with a flush before or after it completes twice, the second time with no bytes. An
		 * empty clone of a write can have a segment too, but only a request once issued has a
		 * deadline.
		 */
		if (rq->nr_phys_segments && rq->deadline)
			return 0;
		e.time = rq->start_time_ns; /* it is never issued: it waits for the device's flush */
	} else if ((issued = find_in_flight(rq))) {
		complete_in_flight(rq, issued, failed);
		return 0;
	} else if (!left && e.op != OP_FLUSH) {
		/* dm-multipath completes every request a second time, with no bytes. */
		return 0;
	}
	e.disk = disk;
	e.flags = flags_of(rq->cmd_flags);
	e.bytes = left;
	e.sector = left ? rq->__sector : 0;
	if (!e.time) {
		e.time = bpf_ktime_get_ns();
		e.flags |= IOFLAG_ISSUE_UNSEEN;
	}
	emit_completion(&e, failed);
	return 0;
}

static __always_inline int complete_bio(struct bio *bio)
{
	struct request_event *queued = find_in_flight(bio);

	if (!queued)
		return 0;
	/* A bio of another volume has the address of one whose completion was skipped. */
	if (queued->disk != find_disk(bio_disk_number(bio))) {
		queued->flags |= IOFLAG_END_UNSEEN;
		__sync_fetch_and_add(&bios_replaced, 1);
	}
	complete_in_flight(bio, queued, bio->bi_status != 0);
	return 0;
}

/* Fires only on devices that have no requests. */
SEC("tp_btf/block_bio_complete")
int on_bio_complete(__u64 *ctx)
{
	return complete_bio((struct bio *)ctx[1]);
}

/* Bios complete both in threads and in interrupts. The kernel skips the program that it has interrupted. */
SEC("tp_btf/block_bio_complete")
int on_bio_complete_too(__u64 *ctx)
{
	return complete_bio((struct bio *)ctx[1]);
}

static __always_inline int merged(enum merge how, __u32 dev, __u32 opf, __u64 sector)
{
	__u64 disk = find_disk(dev);
	struct reshape_event e = {.op = op_of(opf, 1), .disk = disk, .how = how, .sector = sector};

	barrier_var(disk);
	if (disk >= MAX_DISKS || !scope.recording)
		return 0;
	if (e.op == OP_WRITE || e.op == OP_ZEROES)
		__sync_fetch_and_add(&totals[disk].write_merges, 1);
	emit(&e, EV_MERGE);
	return 0;
}

SEC("tp_btf/block_bio_backmerge")
int on_back_merge(__u64 *ctx)
{
	/* The oldest form is (queue, request, bio). */
	struct bio *bio = (struct bio *)EITHER_ARG(ctx, kernel.queue_first.queue, 0, 2);

	return merged(MERGE_BACK, bio_disk_number(bio), bio->bi_opf, bio->bi_iter.bi_sector);
}

SEC("tp_btf/block_bio_frontmerge")
int on_front_merge(__u64 *ctx)
{
	struct bio *bio = (struct bio *)EITHER_ARG(ctx, kernel.queue_first.queue, 0, 2);

	return merged(MERGE_FRONT, bio_disk_number(bio), bio->bi_opf, bio->bi_iter.bi_sector);
}

/* The argument is the request that disappears. */
SEC("tp_btf/block_rq_merge")
int on_request_merge(__u64 *ctx)
{
	struct request *rq = REQUEST_ARG(ctx);

	return merged(MERGE_REQUEST, request_disk_number(rq), rq->cmd_flags, rq->__sector);
}
