// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Bios as they are queued, which is the last moment in the submitter's context. A bio's pages
 * give its file and offset, whoever sends it. The recorder joins bios to requests by sector.
 */
#include "block.h"
#include "origins.h"
#include "pages.h"

static __always_inline bool is_jbd2(void)
{
	return (__u32)current_name() == 0x3264626a; /* "jbd2" */
}

/* It shares another's vectors, and does not know how many there are. */
static __always_inline bool is_clone(struct bio *bio)
{
	return !bio->bi_vcnt;
}

/* Sets the owner, and for the target's files the id. True if the pages are that file's own. */
static __always_inline bool find_owner(struct bio_event *e, struct bio *bio, struct place place,
                                       struct task_state *task)
{
	__u32 log = REQ_FLAG(META) | REQ_FLAG(SYNC) | REQ_FLAG(IDLE), mode;
	struct inode *inode;
	__u64 root;

	if (e->flags & IOFLAG_META) {
		e->owner = (bio->bi_opf & log) == log || is_jbd2() ? OWNER_JOURNAL : OWNER_METADATA;
		return false;
	}
	inode = inode_of(vec_at(place));
	if (inode && (__u64)inode == scope.own_inode) {
		e->owner = OWNER_RECORDER;
		return false;
	}
	mode = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	root = (__u32)root_on_filesystem((__u64)BPF_CORE_READ(inode, i_sb));
	if (inode && mode == S_IFREG && root < MAX_ROOTS) {
		__u32 upper = scope.roots[root].upper;

		if (upper && upper != bio_disk_number(bio))
			return false; /* already counted on the device above */
		e->file = identify_file((__u64)inode);
		e->owner = FILE_OWNER(e->file);
		return true;
	}
	/* Only now, since a filesystem may serve a direct write from its cache after all. */
	if (e->op == OP_WRITE && find_direct(e, place))
		return false;
	if (is_jbd2())
		e->owner = OWNER_JOURNAL;
	else if (inode &&
	         (root < MAX_ROOTS || (mode == S_IFBLK && root_on_device(BPF_CORE_READ(inode, i_rdev)) >= 0)))
		e->owner = OWNER_METADATA;
	else if (task && task->member)
		e->owner = e->op == OP_READ ? OWNER_DATA : OWNER_UNKNOWN;
	else if (inode || !is_kernel_thread())
		e->owner = OWNER_NEIGHBOUR;
	return false;
}

/* Offsets only rise, so if the last byte is where it should be, there was no jump. */
static __always_inline bool is_one_extent(struct bio_event *e, struct bio *bio, struct place place)
{
	struct vec last;

	if (is_clone(bio))
		return false;
	last = read_vec(place.vecs, bio->bi_vcnt - 1);
	return file_offset(last.page, last.offset + last.len - 1) == e->offset + e->bytes - 1;
}

static __always_inline void emit_data(struct bio_event *e, struct bio *bio, struct place place, __u32 walker)
{
	struct vec first = vec_at(place);
	struct walk *walk;

	e->offset = file_offset(first.page, first.offset);
	if (is_one_extent(e, bio, place)) {
		e->folio_shift = folio_shift(first.page, first.offset);
		emit(e, EV_BIO);
	} else if ((walk = bpf_map_lookup_elem(&walks, &walker))) {
		*walk = (struct walk){*e, place, e->bytes};
		walk->extent.bytes = 0;
		emit_extents(walker);
	}
}

static __always_inline void queued(struct bio *bio, __u64 disk, struct task_state *task, __u32 walker)
{
	struct bio_event e = {.bytes = bio->bi_iter.bi_size};

	barrier_var(disk);
	if (disk >= MAX_DISKS)
		return;
	e.sector = e.bytes ? bio->bi_iter.bi_sector : 0;
	if (scope.disks[disk].bio_based) {
		__u64 key = (__u64)bio;

		if (bpf_map_lookup_elem(&in_flight, &key))
			__sync_fetch_and_add(&bios_replaced, 1);
		store_in_flight(bio, issued_now(disk, bio->bi_opf, e.sector, e.bytes));
	}
	e.op = op_of(bio->bi_opf, e.bytes);
	if ((!e.bytes && e.op != OP_EMPTY_FLUSH) || e.op == OP_OTHER || !scope.recording)
		return;

	e.time = bpf_ktime_get_ns();
	e.disk = disk;
	e.flags = flags_of(bio->bi_opf);
	e.tid = current_tid();
	task = announced(task);
	if (task) {
		e.call = task->call.call;
		e.reason = task->reason;
	}
	if (e.op == OP_READ || e.op == OP_WRITE) {
		struct place place = place_of(bio);
		bool cached_write = find_owner(&e, bio, place, task) && e.op == OP_WRITE;

		if (e.owner == OWNER_UNKNOWN && scope.disks[disk].takes_copies)
			e.owner = OWNER_COPY;
		if (cached_write && is_clone(bio) && is_kernel_thread())
			find_sender(&e, place);
		if (cached_write && e.owner == OWNER_DATA) {
			emit_data(&e, bio, place, walker);
			return;
		}
	}
	emit(&e, EV_BIO);
}

SEC("tp_btf/block_bio_queue")
int on_queue(__u64 *ctx)
{
	struct bio *bio = BIO_ARG(ctx, queue);
	__u32 bytes = bio->bi_iter.bi_size, dev = bio_disk_number(bio), disk = find_disk(dev);
	bool writes_data = op_of(bio->bi_opf, bytes) == OP_WRITE && !(bio->bi_opf & REQ_FLAG(META));
	struct task_state *task;

	/* A write to an untraced device may be on its way down to a traced one. */
	if (disk == MAX_DISKS && !(writes_data && scope.disk_count))
		return 0;
	task = known_task();
	if (writes_data) {
		if (is_writing_directly(task))
			note_direct(task, place_of(bio), bytes);
		else if (!note_async(task, bio) && disk == MAX_DISKS && root_on_device(dev) >= 0 &&
		         (task = announced(task)))
			note_sender(task, place_of(bio));
	}
	queued(bio, disk, task, WALKER_QUEUE);
	return 0;
}

/*
 * A bio is queued once only. Most stacking drivers send clones down, but NVMe multipath, and RAID 0
 * in old kernels, point the same bio at the next device. This is then all that is seen of it there.
 */
SEC("tp_btf/block_bio_remap")
int on_remap(__u64 *ctx)
{
	struct bio *bio = BIO_ARG(ctx, remap);
	__u32 from = EITHER_ARG(ctx, kernel.queue_first.remap, 1, 2), disk;

	if (!(bio->bi_flags & kernel.was_queued) || awaits_partition_remap(bio, from))
		return 0;
	disk = find_disk(bio_disk_number(bio));
	if (disk < MAX_DISKS)
		queued(bio, disk, known_task(), WALKER_REMAP);
	return 0;
}

/* The argument is the front part, a new bio. Neither part is queued again. */
SEC("tp_btf/block_split")
int on_split(__u64 *ctx)
{
	struct bio *bio = BIO_ARG(ctx, split);
	__u64 disk = find_disk(bio_disk_number(bio));
	struct reshape_event e = {
	        .op = op_of(bio->bi_opf, 1),
	        .disk = disk,
	        .bytes = bio->bi_iter.bi_size,
	        .sector = bio->bi_iter.bi_sector,
	};

	if (disk < MAX_DISKS && !scope.disks[disk].bio_based)
		emit(&e, EV_SPLIT);
	return 0;
}
