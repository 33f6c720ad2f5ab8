// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Cut a bio into extents. ext4, and btrfs in old kernels, extend a bio for as long as the disk
 * blocks are consecutive, so the file offset can jump inside it. It can even jump inside a vector,
 * where two pages happen to be neighbours in memory.
 */
#include "pages.h"

/* The verifier checks a global function once, so two short loops cost it far less than one long one. */
#define STEPS 64

__noinline __u64 file_offset(__u64 first, __u32 offset)
{
	struct page *page = page_at(first, offset), *head = head_page(page);
	__u64 index = head_index(head) + ((__u64)page - (__u64)head) / bpf_core_type_size(struct page);

	return index << kernel.page_shift | (offset & ((1u << kernel.page_shift) - 1));
}

__noinline int folio_shift(__u64 first, __u32 offset)
{
	return kernel.page_shift + head_order(head_page(page_at(first, offset)));
}

static __always_inline void next_extent(struct bio_event *e)
{
	emit(e, EV_BIO);
	e->continued = true;
	e->sector += e->bytes >> 9;
	e->bytes = 0;
}

/* Takes in a vector, or one folio of a vector that jumps. Returns whether there is more. */
__noinline int take_step(__u32 walker)
{
	struct walk *walk = bpf_map_lookup_elem(&walks, &walker);
	struct bio_event *e;
	struct vec vec;
	__u64 offset, len;

	if (!walk)
		return 0;
	e = &walk->extent;
	vec = vec_at(walk->place);
	len = vec.len < walk->left ? vec.len : walk->left;
	offset = file_offset(vec.page, vec.offset);
	/* Offsets only rise, so if the last byte is where it should be, there was no jump. */
	if (file_offset(vec.page, vec.offset + len - 1) != offset + len - 1) {
		__u64 size = 1ull << folio_shift(vec.page, vec.offset), rest = size - (offset & (size - 1));

		len = rest < len ? rest : len;
	}
	if (e->bytes && offset != e->offset + e->bytes)
		next_extent(e);
	if (!e->bytes) {
		e->offset = offset;
		e->folio_shift = folio_shift(vec.page, vec.offset);
	}
	e->bytes += len;
	walk->left -= len;
	walk->place.done += len;
	if (len == vec.len) {
		walk->place.index++;
		walk->place.done = 0;
	}
	return walk->left != 0;
}

__noinline int take_steps(__u32 walker)
{
	for (int i = 0; i < STEPS; i++)
		if (!take_step(walker))
			return 0;
	return 1;
}

__noinline int emit_extents(__u32 walker)
{
	struct walk *walk = bpf_map_lookup_elem(&walks, &walker);

	if (!walk)
		return 0;
	for (int i = 0; i < STEPS; i++)
		if (!take_steps(walker))
			break;
	next_extent(&walk->extent);
	if (walk->left) { /* better no owner than a wrong offset */
		walk->extent.owner = OWNER_UNKNOWN;
		walk->extent.bytes = walk->left;
		next_extent(&walk->extent);
	}
	return 0;
}
