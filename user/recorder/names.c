// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "names.h"

#include <stdlib.h>
#include <string.h>

#include "hash.h"
#include "target.h"
#include "writer.h"

#define BLOCK_LINES 4096
/* Beyond this many, a name is stored but not remembered. */
#define MAX_NAMES 65536

struct name {
	__u64 id;
	__u32 used_in;
	__u8 role;
	UT_hash_handle hh;
	char json[];
};

struct names {
	enum block_kind kind;
	struct name *known;
	struct text lines;
	__u32 count;
	__u64 first;
};

static struct names files = {.kind = BLOCK_FILE}, tasks = {.kind = BLOCK_TASK},
                    labels = {.kind = BLOCK_LABEL};
static __u32 interval;

static void close_block(struct names *names)
{
	if (!names->count)
		return;
	text_close(&names->lines);
	writer_put(names->kind, names->lines.bytes, names->lines.size, names->count, names->first, now_ns());
	names->count = 0;
}

static void store(struct names *names, const char *json)
{
	__u64 time = now_ns();

	if (!names->count++) {
		text_open(&names->lines);
		names->first = time;
	}
	fprintf(names->lines.file, "%llu %s\n", time, json);
	if (names->count == BLOCK_LINES)
		close_block(names);
}

static struct name *find(struct names *names, __u64 id)
{
	struct name *name;

	HASH_FIND(hh, names->known, &id, sizeof(id), name);
	return name;
}

static void forget(struct names *names, struct name *name)
{
	HASH_DEL(names->known, name);
	free(name);
}

static void learn(struct names *names, __u64 id, __u8 role, struct text *json)
{
	struct name *name = find(names, id);

	putc('}', json->file);
	text_close(json);
	if (name && strcmp(name->json, json->bytes)) {
		forget(names, name);
		name = NULL;
	}
	if (!name)
		store(names, json->bytes);
	if (!name && HASH_COUNT(names->known) < MAX_NAMES) {
		name = allocate(sizeof(*name) + json->size + 1);
		name->id = id;
		name->role = role;
		memcpy(name->json, json->bytes, json->size);
		HASH_ADD(hh, names->known, id, sizeof(name->id), name);
	}
	if (name)
		name->used_in = interval;
	free(json->bytes);
}

void name_file(const struct file_event *e, size_t size)
{
	const char *name = e->names, *end = (const char *)e + size;
	char room[PATH_SIZE + NAME_SIZE + 1], *path = room + sizeof(room) - 1, *number;
	bool shared = e->file & FILE_SCRATCH;
	struct text json;

	*path = 0;
	for (size_t i = 0, length; i < e->depth && name < end; i++, name += length + 1) {
		length = strnlen(name, end - name);
		if (i)
			*--path = '/';
		path = memcpy(path - length, name, length);
	}
	/* All that a process's scratch files have in common is their path up to its first dot. */
	if (shared && (number = strchr(path, '.')) && number[1])
		strcpy(number, ".*");
	fprintf(text_open(&json), "{\"file\":%llu,\"root\":%u,\"dev\":%u,\"inode\":%llu,\"generation\":%u",
	        e->file, e->root, e->dev, shared ? 0 : e->inode, shared ? 0 : e->generation);
	json_text(json.file, "path", path);
	json_flag(json.file, "directory", e->directory);
	learn(&files, e->file, 0, &json);
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static enum role role_of_task(const struct task_event *task)
{
	if (task->member)
		return target->role_of_member(task->comm, task->title);
	if (!task->kernel)
		return ROLE_NEIGHBOUR;
	if (starts_with(task->comm, "jbd2/") || starts_with(task->comm, "xfsaild/") ||
	    starts_with(task->comm, "btrfs-transa"))
		return ROLE_JOURNAL;
	return starts_with(task->comm, "kworker/") ? ROLE_KWORKER : ROLE_KERNEL;
}

void name_task(const struct task_event *e)
{
	enum role role = role_of_task(e);
	struct text json;

	fprintf(text_open(&json), "{\"tid\":%u,\"pid\":%u,\"role\":%u", e->tid, e->pid, role);
	json_text(json.file, "comm", e->comm);
	if (role == ROLE_WRITER || role == ROLE_NEIGHBOUR) {
		json_text(json.file, "program", e->program);
		json_number(json.file, "parent", e->parent);
	}
	learn(&tasks, e->tid, role, &json);
}

void name_label(__u64 id, const char *members)
{
	struct text json;

	fprintf(text_open(&json), "{\"label\":%llu%s", id, members);
	learn(&labels, id, 0, &json);
}

int role_of(__u32 tid)
{
	struct name *name = find(&tasks, tid);

	return name ? name->role : -1;
}

void keep_names(__u32 tid, __u64 file)
{
	struct name *both[] = {find(&tasks, tid), find(&files, file)};

	for (size_t i = 0; i < COUNT(both); i++)
		if (both[i])
			both[i]->used_in = interval;
}

static void repeat(struct names *names)
{
	struct name *name, *next;

	HASH_ITER(hh, names->known, name, next)
	{
		if (name->used_in == interval)
			store(names, name->json);
		else
			forget(names, name);
	}
}

void repeat_names(void)
{
	repeat(&files);
	repeat(&tasks);
	repeat(&labels);
	interval++;
}

void close_names(void)
{
	close_block(&files);
	close_block(&tasks);
	close_block(&labels);
}
