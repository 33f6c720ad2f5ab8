/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a bio's vectors to the file that they are part of. The definitions are in pages.bpf.c. */
#pragma once

#include "shared.h"

struct vec {
	__u64 page;
	__u32 len, offset;
};

/* Where a bio stands in its vectors. Its clones share the vectors, and each has a place of its own. */
struct place {
	__u64 vecs;
	__u32 index, done;
};

/* Programs can interrupt each other, so each walks with its own. */
enum walker {
	WALKER_QUEUE,
	WALKER_REMAP,
	WALKERS,
};

/* Old kernels let a global function take only numbers, so the state of a walk is kept in a map. */
struct walk {
	struct bio_event extent;
	struct place place;
	__u32 left;
};
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WALKERS);
	__type(key, __u32);
	__type(value, struct walk);
} walks SEC(".maps");

/* The file offset of the byte that lies `offset` past the start of the page `first`. */
__u64 file_offset(__u64 first, __u32 offset);
/* Log2 of the bytes in that byte's folio. The kernel counts all of them as dirty, however few are. */
int folio_shift(__u64 first, __u32 offset);
/* Sends each extent of the walk that has been set up. */
int emit_extents(__u32 walker);

static __always_inline struct vec read_vec(__u64 vecs, __u32 index)
{
	struct bio_vec *vec = (void *)(vecs + index * bpf_core_type_size(struct bio_vec));
	struct vec out = {(__u64)BPF_CORE_READ(vec, bv_page), BPF_CORE_READ(vec, bv_len),
	                  BPF_CORE_READ(vec, bv_offset)};

	return out;
}

static __always_inline struct place place_of(struct bio *bio)
{
	return (struct place){(__u64)BPF_CORE_READ(bio, bi_io_vec), bio->bi_iter.bi_idx,
	                      bio_bytes_into_vec(bio)};
}

static __always_inline struct vec vec_at(struct place place)
{
	struct vec vec = read_vec(place.vecs, place.index);

	vec.offset += place.done;
	vec.len -= place.done;
	return vec;
}

/* A vector's offset can reach past its first page, into another folio. */
static __always_inline struct page *page_at(__u64 page, __u32 offset)
{
	return (struct page *)(page + (offset >> kernel.page_shift) * bpf_core_type_size(struct page));
}

/* Null for a process's memory, private or shared, and for the kernel's. */
static __always_inline struct inode *inode_of(struct vec vec)
{
	struct page *head = head_page(page_at(vec.page, vec.offset));
	struct address_space *mapping = BPF_CORE_READ(head, mapping);
	struct inode *inode;
	__u32 magic;

	if (!mapping || (__u64)mapping & 3) /* the low bits mark anonymous and movable memory */
		return NULL;
	inode = BPF_CORE_READ(mapping, host);
	magic = BPF_CORE_READ(inode, i_sb, s_magic);
	return magic == TMPFS_MAGIC || magic == HUGETLBFS_MAGIC ? NULL : inode;
}
