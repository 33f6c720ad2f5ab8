// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "join.h"

#include <stdlib.h>

#include "hash.h"
#include "tables.h"
#include "util.h"

/* Far more than a device queues. The oldest beyond it are ones whose completion was lost. */
#define MAX_WAITING 65536
#define PAGE_SECTORS 8

/* An extent of a bio that waits for its request to complete. */
struct waiting {
	__u64 key;
	struct bio_event bio;
	__u8 role, starts_bio, splits, merges[3];
	struct waiting *older; /* at the same place */
	UT_hash_handle hh;
};

static struct waiting *waiting;
static size_t waiting_count;
static __u64 last_serial, last_flush[MAX_DISKS];

static __u64 key_of(__u8 disk, __u8 op, __u64 sector)
{
	return sector << 10 | (disk & 63) << 4 | (op & 15);
}

static struct waiting *find(__u8 disk, __u8 op, __u64 sector)
{
	__u64 key = key_of(disk, op, sector);
	struct waiting *w;

	HASH_FIND(hh, waiting, &key, sizeof(key), w);
	return w;
}

static void insert(struct waiting *w)
{
	w->key = key_of(w->bio.disk, w->bio.op, w->bio.sector);
	w->older = find(w->bio.disk, w->bio.op, w->bio.sector);
	if (w->older)
		HASH_DEL(waiting, w->older);
	HASH_ADD(hh, waiting, key, sizeof(w->key), w);
	waiting_count++;
}

/* The newest bio at a place that was queued by `time`. An older one has usually lost its completion. */
static struct waiting *take(__u8 disk, __u8 op, __u64 sector, __u64 time)
{
	struct waiting *newest = find(disk, op, sector), *w = newest, *newer = NULL;

	for (; w && w->bio.time > time; w = w->older)
		newer = w;
	if (!w)
		return NULL;
	if (newer) {
		newer->older = w->older;
	} else {
		HASH_DEL(waiting, w);
		if (w->older)
			HASH_ADD(hh, waiting, key, sizeof(w->key), w->older);
	}
	waiting_count--;
	return w;
}

static struct waiting *take_oldest(void)
{
	return take(waiting->bio.disk, waiting->bio.op, waiting->bio.sector, ~0ull);
}

/* Leaves the first `bytes` in `w`, and returns the rest, which waits on. */
static struct waiting *cut(struct waiting *w, __u32 bytes)
{
	struct waiting *rest = allocate(sizeof(*rest));

	rest->bio = w->bio;
	rest->role = w->role;
	rest->bio.sector += bytes >> 9;
	rest->bio.offset += bytes;
	rest->bio.bytes -= bytes;
	w->bio.bytes = bytes;
	insert(rest);
	return rest;
}

static void store_piece(const struct waiting *w, __u64 request)
{
	const struct bio_event *bio = &w->bio;
	struct piece_row row = {
	        .request = request,
	        .time = bio->time,
	        .file = bio->file,
	        .offset = bio->offset,
	        .sector = bio->sector,
	        .bytes = bio->bytes,
	        .tid = bio->tid,
	        .disk = bio->disk,
	        .starts_bio = w->starts_bio,
	        .role = w->role,
	        .call = bio->call,
	        .reason = bio->reason,
	        .folio_shift = bio->folio_shift,
	};

	if (bio->op == OP_WRITE && bio->owner == OWNER_DATA)
		add_row(BLOCK_PIECE, &row, row.time, row.time);
}

void join_bio(const struct bio_event *bio, __u8 role)
{
	struct waiting *w = allocate(sizeof(*w));

	w->bio = *bio;
	w->role = role;
	w->starts_bio = !bio->continued;
	insert(w);
	if (waiting_count > MAX_WAITING) {
		w = take_oldest();
		store_piece(w, 0);
		free(w);
	}
}

void join_merge(const struct reshape_event *merge)
{
	struct waiting *w = find(merge->disk, merge->op, merge->sector);

	if (w && merge->how < COUNT(w->merges))
		w->merges[merge->how]++;
}

void join_split(const struct reshape_event *split)
{
	__u64 sector = split->sector;
	__u32 left = split->bytes;
	struct waiting *w;

	while ((w = find(split->disk, split->op, sector)) && left >= w->bio.bytes && w->bio.bytes >= 512) {
		left -= w->bio.bytes;
		sector += w->bio.bytes >> 9;
	}
	if (w)
		(left ? cut(w, left) : w)->splits++;
}

/* A request that mixes owners is the data's, so that its pieces always have a data request. */
static void absorb(struct request_row *row, const struct waiting *w, __u64 *queued_at)
{
	const struct bio_event *bio = &w->bio;

	if (!row->tid ||
	    (bio->owner != row->owner && (bio->owner == OWNER_DATA || row->owner == OWNER_UNKNOWN))) {
		row->owner = bio->owner;
		row->file = bio->owner == OWNER_UNKNOWN || bio->owner == OWNER_COPY ? 0 : bio->file;
		row->tid = bio->tid;
		row->role = w->role;
		row->call = bio->call;
		row->reason = bio->reason;
	}
	row->flags |= bio->flags; /* PREFLUSH and FUA can be gone by the time of issue */
	row->bios += w->starts_bio;
	row->back_merges += w->merges[MERGE_BACK];
	row->front_merges += w->merges[MERGE_FRONT];
	row->request_merges += w->merges[MERGE_REQUEST];
	row->splits += w->splits;
	if (bio->time < *queued_at)
		*queued_at = bio->time;
	store_piece(w, row->serial);
}

/* It has no place on the disk. The request's time is that of its making, just after its bio's. */
static void join_empty_flush(struct request_row *row, __u64 *queued_at)
{
	struct waiting *w = take(row->disk, row->op, 0, row->time);

	if (!w) /* under a plug the kernel reuses an earlier reading of the clock */
		w = take(row->disk, row->op, 0, row->time + row->duration);
	if (w)
		absorb(row, w, queued_at);
	free(w);
}

void join_request(const struct request_event *e)
{
	__u64 sector = e->sector, end = sector + (e->bytes >> 9), queued_at = e->time;
	struct request_row row = {
	        .serial = ++last_serial,
	        .time = e->time,
	        .duration = e->duration,
	        .sector = e->sector,
	        .bytes = e->bytes,
	        .requeues = e->requeues,
	        .disk = e->disk,
	        .op = e->op,
	        .flags = e->flags,
	};

	if (e->op == OP_FLUSH && !(e->flags & IOFLAG_OPEN) && e->disk < MAX_DISKS &&
	    e->time > last_flush[e->disk])
		last_flush[e->disk] = e->time;
	if (e->op == OP_EMPTY_FLUSH)
		join_empty_flush(&row, &queued_at);
	while (sector < end && waiting) {
		/* On a device with no requests, the bio's own time is just after that of the "issue". */
		struct waiting *w = take(e->disk, e->op, sector, e->time + e->duration);

		if (!w && e->op != OP_READ && e->op != OP_WRITE)
			break;
		if (!w) { /* it was lost, or queued before the recording began */
			sector += PAGE_SECTORS;
			continue;
		}
		if (w->bio.bytes > (end - sector) << 9)
			cut(w, (end - sector) << 9);
		sector += (w->bio.bytes + 511) >> 9;
		absorb(&row, w, &queued_at);
		free(w);
	}
	row.queued = e->time - queued_at;
	add_row(BLOCK_REQUEST, &row, queued_at, e->time + e->duration);
}

void join_finish(__u64 trusted_from, __u64 now)
{
	while (waiting) {
		struct waiting *w = take_oldest();
		const struct bio_event *bio = &w->bio;
		__u64 queued_at = now;
		struct request_row row = {
		        .serial = ++last_serial,
		        .time = now,
		        .sector = bio->sector,
		        .bytes = bio->bytes,
		        .disk = bio->disk,
		        .op = bio->op,
		        .flags = IOFLAG_OPEN | IOFLAG_ISSUE_UNSEEN,
		};

		if (bio->op == OP_EMPTY_FLUSH && bio->disk < MAX_DISKS && last_flush[bio->disk] > bio->time) {
			row.time = queued_at = bio->time;
			row.flags = IOFLAG_END_UNSEEN;
		}
		if (bio->time >= trusted_from && bio->op <= OP_EMPTY_FLUSH) {
			absorb(&row, w, &queued_at);
			row.queued = row.time - queued_at;
			add_row(BLOCK_REQUEST, &row, queued_at, row.time);
		} else {
			store_piece(w, 0);
		}
		free(w);
	}
}
