// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Bios as they are queued, which is the last moment in the submitter's context. A bio's pages
 * give its file and offset, whoever sends it. The recorder joins bios to requests by sector.
 */
#include "block.h"

#define MAX_VECS 256
#define JBD2_COMM 0x3264626a /* "jbd2" */

struct vec {
	__u64 page;
	__u32 len, offset;
};

static __always_inline struct vec read_vec(struct bio_vec *vecs, __u32 index)
{
	struct bio_vec *vec = (void *)((char *)vecs + index * bpf_core_type_size(struct bio_vec));
	struct vec out = {(__u64)BPF_CORE_READ(vec, bv_page), BPF_CORE_READ(vec, bv_len),
	                  BPF_CORE_READ(vec, bv_offset)};

	return out;
}

/* A vector's offset can reach past its first page, into another folio. */
static __always_inline struct page *page_at(__u64 page, __u32 offset)
{
	return (struct page *)(page + (offset >> kernel.page_shift) * bpf_core_type_size(struct page));
}

/* The file offset of the byte that lies `offset` past the start of `first`. */
__noinline __u64 file_offset(__u64 first, __u32 offset)
{
	struct page *page = page_at(first, offset), *head = head_page(page);
	__u64 index = head_index(head) + ((__u64)page - (__u64)head) / bpf_core_type_size(struct page);

	return index << kernel.page_shift | (offset & ((1u << kernel.page_shift) - 1));
}

/* The kernel counts a whole folio as dirty, however little of it is. */
__noinline int folio_shift(__u64 first, __u32 offset)
{
	return kernel.page_shift + head_order(head_page(page_at(first, offset)));
}

static __always_inline struct inode *inode_of(struct vec vec)
{
	struct page *head = head_page(page_at(vec.page, vec.offset));
	struct address_space *mapping = BPF_CORE_READ(head, mapping);

	/* The low bits mark anonymous and movable memory. */
	return mapping && !((__u64)mapping & 3) ? BPF_CORE_READ(mapping, host) : NULL;
}

__noinline int is_cluster_device(__u32 dev)
{
	for (__u32 i = 0; i < MAX_ROOTS && i < scope.root_count; i++)
		if (scope.roots[i].dev == dev)
			return 1;
	return 0;
}

/* Sets the owner, and for the cluster's files the id. True if the pages are that file's own. */
static __always_inline bool find_owner(struct bio_event *e, struct bio *bio, struct vec first,
                                       struct task_state *task)
{
	__u32 log = REQ_FLAG(META) | REQ_FLAG(SYNC) | REQ_FLAG(IDLE), comm[4], mode;
	struct task_struct *current = current_task();
	struct inode *inode;
	__u64 root;

	bpf_get_current_comm(comm, sizeof(comm));
	if (e->flags & IOFLAG_META) {
		e->owner =
		        (bio->bi_opf & log) == log || comm[0] == JBD2_COMM ? OWNER_JOURNAL : OWNER_METADATA;
		return false;
	}
	/* Direct I/O sends the caller's memory, which says nothing of the file. The open call does. */
	if (e->op == OP_WRITE && task && task->call.call && task->call.flags & CALLFLAG_DIRECT) {
		if (task->direct_sent == task->call.bytes) /* a mirror sends it all again */
			task->direct_sent = 0;
		e->owner = task->call.owner;
		e->file = task->call.file;
		e->offset = task->call.offset + task->direct_sent;
		task->direct_sent += e->bytes;
		return false;
	}
	inode = inode_of(first);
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
	if (comm[0] == JBD2_COMM)
		e->owner = OWNER_JOURNAL;
	else if (inode &&
	         (root < MAX_ROOTS || (mode == S_IFBLK && is_cluster_device(BPF_CORE_READ(inode, i_rdev)))))
		e->owner = OWNER_METADATA;
	else if (task && task->member)
		e->owner = e->op == OP_READ ? OWNER_DATA : OWNER_UNKNOWN;
	else if (inode || !(BPF_CORE_READ(current, flags) & PF_KTHREAD))
		e->owner = OWNER_NEIGHBOUR;
	return false;
}

/*
 * ext4 extends a bio while the disk blocks are consecutive, so the file offset can jump inside it.
 * Offsets only rise, so if the last byte is where it should be, there was no jump.
 */
static __always_inline bool is_one_extent(struct bio_event *e, struct bio *bio, struct bio_vec *vecs)
{
	struct vec last;

	if (!bio->bi_vcnt) /* a clone does not know its last vector */
		return false;
	last = read_vec(vecs, bio->bi_vcnt - 1);
	return file_offset(last.page, last.offset + last.len - 1) == e->offset + e->bytes - 1;
}

/* Sends every extent but the last, which is left in `e`. */
static __always_inline void emit_extents(struct bio_event *e, struct bio_vec *vecs, __u32 index,
                                         __u32 first_len)
{
	__u32 left = e->bytes - first_len;

	e->bytes = first_len;
	for (__u32 i = 1; i < MAX_VECS && left; i++) {
		struct vec vec = read_vec(vecs, index + i);
		__u64 offset = file_offset(vec.page, vec.offset);
		__u32 len = vec.len < left ? vec.len : left;

		if (offset != e->offset + e->bytes) {
			emit(events, e, EV_BIO);
			e->continued = true;
			e->sector += e->bytes >> 9;
			e->offset = offset;
			e->bytes = 0;
		}
		e->bytes += len;
		left -= len;
	}
	e->bytes += left;
}

SEC("tp_btf/block_bio_queue")
int on_queue(__u64 *ctx)
{
	struct bio *bio = BIO_ARG(ctx);
	__u64 disk = find_disk(bio_disk_number(bio));
	struct bio_event e = {};
	struct task_state *task;

	if (disk >= MAX_DISKS)
		return 0;
	e.bytes = bio->bi_iter.bi_size;
	e.sector = e.bytes ? bio->bi_iter.bi_sector : 0;
	if (scope.disks[disk].bio_based)
		take_off(bio, disk, bio->bi_opf, e.sector, e.bytes);
	e.op = op_of(bio->bi_opf, e.bytes);
	if ((!e.bytes && e.op != OP_EMPTY_FLUSH) || e.op == OP_OTHER || !scope.recording)
		return 0;

	e.time = bpf_ktime_get_ns();
	e.disk = disk;
	e.flags = flags_of(bio->bi_opf);
	e.tid = current_tid();
	task = this_task();
	if (task) {
		e.call = task->call.call;
		e.reason = task->reason;
	}
	if (e.op == OP_READ || e.op == OP_WRITE) {
		struct bio_vec *vecs = BPF_CORE_READ(bio, bi_io_vec);
		__u32 index = bio->bi_iter.bi_idx, done = bio_bytes_into_vec(bio);
		struct vec first = read_vec(vecs, index);

		first.offset += done;
		first.len -= done;
		if (find_owner(&e, bio, first, task) && e.owner == OWNER_DATA && e.op == OP_WRITE) {
			e.offset = file_offset(first.page, first.offset);
			e.folio_shift = folio_shift(first.page, first.offset);
			if (first.len < e.bytes && !is_one_extent(&e, bio, vecs))
				emit_extents(&e, vecs, index, first.len);
		}
	}
	emit(events, &e, EV_BIO);
	return 0;
}

/* The argument is the front part, a new bio. Neither part is queued again. */
SEC("tp_btf/block_split")
int on_split(__u64 *ctx)
{
	struct bio *bio = BIO_ARG(ctx);
	__u64 disk = find_disk(bio_disk_number(bio));
	struct reshape_event e = {
	        .op = op_of(bio->bi_opf, 1),
	        .disk = disk,
	        .bytes = bio->bi_iter.bi_size,
	        .sector = bio->bi_iter.bi_sector,
	};

	if (disk < MAX_DISKS && !scope.disks[disk].bio_based)
		emit(events, &e, EV_SPLIT);
	return 0;
}
