// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tables.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "writer.h"

#define MAX_ROWS 16384

struct table {
	char *rows;
	__u32 count, room;
	__u64 first, last;
};

static struct table tables[BLOCK_KINDS];
static _Atomic __u64 kept, lost;
/* Losses that could not be queued either. They widen until they can. */
static struct loss_row owed[EV_KINDS];

static void owe(struct loss_row loss)
{
	struct loss_row *sum = &owed[loss.kind];
	__u64 last = loss.time + loss.duration;

	if (sum->count) {
		if (sum->time + sum->duration > last)
			last = sum->time + sum->duration;
		if (sum->time < loss.time)
			loss.time = sum->time;
	}
	*sum = (struct loss_row){loss.time, last - loss.time, sum->count + loss.count, loss.kind};
}

static void close_table(enum block_kind kind)
{
	struct table t = tables[kind];
	size_t size = t.count * layouts[kind].row_size;
	struct loss_row *losses = NULL;

	if (!t.count)
		return;
	tables[kind] = (struct table){};
	if (kind == BLOCK_LOSS)
		losses = memcpy(allocate(size), t.rows, size);
	if (writer_put(kind, t.rows, size, t.count, t.first, t.last)) {
		kept += losses || kind >= BLOCK_WAIT ? 0 : t.count;
	} else if (losses) {
		for (__u32 i = 0; i < t.count; i++)
			owe(losses[i]);
	} else {
		add_loss(layouts[kind].lost_as, t.count, t.first, t.last);
	}
	free(losses);
}

void add_row(enum block_kind kind, const void *row, __u64 first, __u64 last)
{
	struct table *t = &tables[kind];
	size_t size = layouts[kind].row_size;

	if (t->count == t->room)
		t->rows = resize(t->rows, (t->room = t->room ? 4 * t->room : 64) * size);
	if (!t->count || first < t->first)
		t->first = first;
	if (last > t->last)
		t->last = last;
	memcpy(t->rows + t->count++ * size, row, size);
	if (t->count == MAX_ROWS)
		close_table(kind);
}

void add_loss(enum event_kind kind, __u64 count, __u64 first, __u64 last)
{
	lost += count;
	add_row(BLOCK_LOSS, &(struct loss_row){first, last - first, count, kind}, first, last);
}

void close_tables(void)
{
	for (int kind = 0; kind < EV_KINDS; kind++) {
		struct loss_row loss = owed[kind];

		owed[kind].count = 0;
		if (loss.count)
			add_row(BLOCK_LOSS, &loss, loss.time, loss.time + loss.duration);
	}
	for (enum block_kind kind = BLOCK_CALL; kind < BLOCK_KINDS; kind++)
		close_table(kind);
}

__u64 rows_kept(void)
{
	return kept;
}

__u64 events_lost(void)
{
	return lost;
}
