// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Whoever writes under some directories as the target. */
#include "target.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "blocked_calls.h"
#include "drain.h"
#include "process.h"
#include "sampler.h"
#include "status.h"
#include "storage.h"

static const struct options *options;
static _Atomic __u64 written, syncs;
static atomic_int first_writer;

static int open_directory(const char *path)
{
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void check_directories(const struct options *given)
{
	options = given;
	for (size_t i = 0; i < options->directory_count; i++) {
		int fd = open_directory(options->directories[i]);

		if (fd < 0)
			fail("create it first", "cannot trace %s: %m", options->directories[i]);
		close(fd);
	}
}

/* True if a path leads to another directory than before. */
static bool find_directories(void)
{
	bool changed = false;

	for (size_t i = 0; i < options->directory_count; i++) {
		int fd = open_directory(options->directories[i]);

		if (fd >= 0) {
			changed |= storage_set_root(options->directories[i], fd, false);
			close(fd);
		}
	}
	return changed;
}

static void find_roots(void)
{
	storage_open();
	find_directories();
}

static void for_each_number_in(const char *folder, int pid, void (*visit)(int pid, int number))
{
	DIR *listing = opendir(folder);
	struct dirent *entry;

	while (listing && (entry = readdir(listing)))
		if (atoi(entry->d_name) > 0)
			visit(pid, atoi(entry->d_name));
	if (listing)
		closedir(listing);
}

static void register_thread(int pid, int tid)
{
	register_blocked_call(pid, tid, "");
}

static void register_threads(int unused, int pid)
{
	char folder[32];

	snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
	for_each_number_in(folder, pid, register_thread);
}

static void attach(void)
{
	for_each_number_in("/proc", 0, register_threads);
	sampler_open(NULL);
}

/* What was written to a directory that was removed and made again since the last look went unseen. */
static bool follow(void)
{
	static __u64 looked_at;
	__u64 since = looked_at;

	looked_at = now_ns();
	storage_forget_removed();
	if (!find_directories())
		return false;
	drain_missed(EV_FILE, since ?: looked_at);
	return true;
}

static int writer_pid(void)
{
	return first_writer;
}

static void print_status(FILE *out, __u64 now)
{
	json_number(out, "written_bytes", written);
	json_number(out, "syncs", syncs);
}

static enum role writer_role(const char *comm, const char *title)
{
	return ROLE_WRITER;
}

static void count_call(const struct call_event *call)
{
	if (call->call <= CALL_PWRITEV && call->result > 0)
		written += call->result;
	syncs += call->call == CALL_FSYNC || call->call == CALL_FDATASYNC ||
	         (call->call >= CALL_MSYNC && call->call <= CALL_SYNC) ||
	         (call->call <= CALL_PWRITEV && call->result > 0 && call->flags & CALLFLAG_DSYNC);
}

/* The limits of one writer's control group are recorded. It stays the same one for as long as it lives. */
static bool read_writers(struct activity **all, size_t count)
{
	int chosen = count ? all[0]->task.local_pid : 0;

	for (size_t i = 0; i < count; i++) {
		struct activity *a = all[i];
		struct text members;

		if ((int)a->task.local_pid == first_writer)
			chosen = first_writer;
		a->event = a->task.call;
		a->idle = !a->task.call;
		if (!a->ran)
			continue;
		json_number(text_open(&members), "role", ROLE_WRITER);
		json_text(members.file, "name", a->task.comm);
		label_set(&a->who, &members);
	}
	first_writer = chosen;
	return true;
}

const struct target directory_target = {
        .open = check_directories,
        .find_roots = find_roots,
        .attach = attach,
        .follow = follow,
        .pid = writer_pid,
        .print_status = print_status,
        .role_of_member = writer_role,
        .take_call = count_call,
        .read_activity = read_writers,
};
