// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "blocked_calls.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "links.h"
#include "maps.h"
#include "names.h"
#include "probes.h"
#include "process.h"

/* A long fsync wakes now and then, as its requests complete. */
#define TRIES 3
#define PARENT_FIELD 4

static bool awaiting_returns;

__u32 kernel_tid(int tid)
{
	int folder = open_of(tid, "", O_PATH | O_DIRECTORY);
	__u32 found;

	if (folder < 0)
		return 0;
	found = run_program("learn_tid", &(__u64){folder}, sizeof(__u64));
	close(folder);
	return found;
}

static enum call call_of(const struct system_call *found)
{
	switch (found->number) {
	case SYS_write:
	case SYS_writev:
		return CALL_WRITE;
	case SYS_pwrite64:
		return CALL_PWRITE;
	case SYS_pwritev:
		return CALL_PWRITEV;
	case SYS_pwritev2:
		return CALL_OF_PWRITEV2(found->arguments[2], found->arguments[3]);
	case SYS_sync_file_range:
		return CALL_SYNC_FILE_RANGE;
	case SYS_fsync:
		return CALL_FSYNC;
	case SYS_fdatasync:
		return CALL_FDATASYNC;
	case SYS_fallocate:
		return CALL_FALLOCATE;
	default:
		return CALL_NONE;
	}
}

/* As the programs on the calls' entries would have. False if it is none that they trace. */
static bool describe(int pid, const struct system_call *found, struct call_event *call)
{
	const __u64 *arguments = found->arguments;
	char name[32], info[256];
	const char *flags;
	int file, opened;

	*call = (struct call_event){.buffer = -1, .flags = CALLFLAG_BEGAN_EARLIER, .time = now_ns()};
	call->call = call_of(found);
	snprintf(name, sizeof(name), "fd/%u", (__u32)arguments[0]);
	if (!call->call || (file = open_of(pid, name, O_PATH)) < 0)
		return false;
	call->file = learn_file(file, true).file;
	call->owner = FILE_OWNER(call->file);
	close(file);
	if (call->call == CALL_SYNC_FILE_RANGE) {
		call->offset = arguments[1];
		call->bytes = arguments[2];
		call->flags |= arguments[3] & 7;
	} else if (call->call == CALL_FALLOCATE) {
		call->offset = arguments[2];
		call->bytes = arguments[3];
	} else if (call->call <= CALL_PWRITEV) {
		read_text(info, sizeof(info), "/proc/%d/fdinfo/%u", pid, (__u32)arguments[0]);
		if (!(flags = strstr(info, "flags:")))
			return false;
		opened = strtol(flags + strlen("flags:"), NULL, 8);
		call->offset = call->call == CALL_WRITE ? (__u64)number_after(info, "pos:") : arguments[3];
		call->bytes = found->number == SYS_write || found->number == SYS_pwrite64 ? arguments[2] : 0;
		call->flags |= found->number == SYS_pwritev2 ? FLAGS_OF_PWRITEV2(arguments[5]) : 0;
		call->flags |=
		        (opened & O_DSYNC ? CALLFLAG_DSYNC : 0) | (opened & O_DIRECT ? CALLFLAG_DIRECT : 0);
	}
	return call->owner == OWNER_DATA || call->owner == OWNER_WAL;
}

static void name_blocked_task(int pid, int tid, const char *title)
{
	struct task_event task = {.member = true,
	                          .tid = kernel_tid(tid),
	                          .pid = kernel_tid(pid),
	                          .parent = kernel_tid(stat_field(pid, PARENT_FIELD))};

	read_text(task.comm, sizeof(task.comm), "/proc/%d/comm", tid);
	read_text(task.program, sizeof(task.program), "/proc/%d/comm", pid);
	snprintf(task.title, sizeof(task.title), "%s", title);
	name_task(&task);
}

void register_blocked_call(int pid, int tid, const char *title)
{
	struct system_call found;
	struct call_event call;

	for (int try = 0; try < TRIES && blocked_in(tid, &found) && call_of(&found); try++) {
		long long before = switches(tid);

		if (!blocked_in(tid, &found) || !describe(tid, &found, &call))
			return;
		if (!awaiting_returns)
			probes_attach_returns();
		awaiting_returns = true;
		call.tid = kernel_tid(tid);
		run_program("register_blocked_call", &call, sizeof(call));
		/* Had it run meanwhile, the next return would be that of some other call. */
		if (blocked_in(tid, &found) && switches(tid) == before) {
			name_blocked_task(pid, tid, title);
			return;
		}
		call.call = CALL_NONE;
		run_program("register_blocked_call", &call, sizeof(call));
	}
}

void follow_blocked_calls(void)
{
	struct call_event call;

	if (!awaiting_returns)
		return;
	for (int slot = 0; slot < CALL_SLOTS; slot++)
		if (running_call(slot, &call) && call.flags & CALLFLAG_BEGAN_EARLIER)
			return;
	detach_links(RETURN_LINKS);
	awaiting_returns = false;
}
