// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "outbox.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "probes.h"
#include "tables.h"

struct item {
	enum block_kind kind;
	union {
		struct {
			__u64 time, duration;
		} when;
		struct label label;
		struct wait_row largest;
	};
};

struct items {
	struct item *at;
	size_t count, room;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct items pending, sent;

static struct item *append(struct items *items)
{
	if (items->count == items->room)
		items->at = resize(items->at, (items->room = 2 * items->room + 64) * sizeof(*items->at));
	return &items->at[items->count++];
}

__u64 label_use(struct label *label)
{
	__u32 epoch = __atomic_load_n(&scope->epoch, __ATOMIC_ACQUIRE);

	if (label->members && (!label->sent || label->sent_in != epoch)) {
		char *copy = strcpy(allocate(strlen(label->members) + 1), label->members);

		*append(&pending) = (struct item){BLOCK_LABEL, .label = {.id = label->id, .members = copy}};
		label->sent = true;
		label->sent_in = epoch;
	}
	return label->id;
}

void outbox_add(enum block_kind kind, const void *row)
{
	struct item *item = append(&pending);

	item->kind = kind;
	memcpy(&item->largest, row, layouts[kind].row_size);
}

void outbox_send(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < pending.count; i++)
		*append(&sent) = pending.at[i];
	pending.count = 0;
	pthread_mutex_unlock(&lock);
}

void outbox_store(__u64 until)
{
	pthread_mutex_lock(&lock);
	for (struct item *item = sent.at; sent.count; item++, sent.count--) {
		if (item->kind == BLOCK_LABEL) {
			name_label(item->label.id, item->label.members);
			free(item->label.members);
		} else if (item->when.time + item->when.duration <= until) {
			add_row(item->kind, &item->largest, item->when.time,
			        item->when.time + item->when.duration);
		}
	}
	pthread_mutex_unlock(&lock);
}
