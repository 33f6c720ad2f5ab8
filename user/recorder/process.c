// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "process.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* Copying this much that nobody wants takes about as long as another system call. */
#define GAP_BYTES 8192
#define SPAN_BYTES 65536ull

int open_of(int pid, const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return open(path, flags | O_CLOEXEC);
}

struct file_id file_at(const char *path_format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	return stat(path, &status) ? (struct file_id){} : (struct file_id){status.st_dev, status.st_ino};
}

bool same_file(struct file_id a, struct file_id b)
{
	return a.inode && a.dev == b.dev && a.inode == b.inode;
}

__u64 stat_field(int pid, int field)
{
	char text[1024];
	const char *at = read_text(text, sizeof(text), "/proc/%d/stat", pid) ? strrchr(text, ')') : NULL;

	for (int i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

bool blocked_in(int pid, struct system_call *call)
{
	__u64 *to = call->arguments;
	char text[256];

	return read_text(text, sizeof(text), "/proc/%d/syscall", pid) &&
	       sscanf(text, "%d %llx %llx %llx %llx %llx %llx", &call->number, to, to + 1, to + 2, to + 3,
	              to + 4, to + 5) == 7;
}

long long switches(int pid)
{
	char text[16384];

	read_text(text, sizeof(text), "/proc/%d/status", pid);
	return number_after(text, "\nvoluntary_ctxt_switches:") +
	       number_after(text, "\nnonvoluntary_ctxt_switches:");
}

bool read_memory(int pid, __u64 address, void *to, size_t size)
{
	struct iovec ours = {to, size}, theirs = {(void *)address, size};

	return address && process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

struct wanted_read {
	__u64 address;
	void *to;
	size_t size;
};

void add_read(struct reads *reads, __u64 address, void *to, size_t size)
{
	if (reads->count == reads->room)
		reads->at = resize(reads->at, (reads->room = 2 * reads->room + 64) * sizeof(*reads->at));
	if (address && address < -2 * SPAN_BYTES)
		reads->at[reads->count++] = (struct wanted_read){address, to, size};
}

static int by_address(const void *a, const void *b)
{
	const struct wanted_read *first = a, *second = b;

	return (first->address > second->address) - (first->address < second->address);
}

void make_reads(struct reads *reads, int pid)
{
	struct wanted_read *from = reads->at, *end = reads->at + reads->count, *to;
	char span[SPAN_BYTES];

	if (reads->count)
		qsort(from, reads->count, sizeof(*from), by_address);
	for (; from < end; from = to) {
		__u64 start = from->address, reach = start + from->size;

		for (to = from + 1; to < end && to->address < reach + GAP_BYTES &&
		                    to->address + to->size <= start + SPAN_BYTES;
		     to++)
			reach = MAX(reach, to->address + to->size);
		if (!read_memory(pid, start, span, reach - start))
			continue;
		for (; from < to; from++)
			memcpy(from->to, span + (from->address - start), from->size);
	}
	reads->count = 0;
}
