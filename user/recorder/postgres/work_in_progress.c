// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/work_in_progress.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "maps.h"
#include "names.h"
#include "postgres/server.h"
#include "probes.h"
#include "process.h"
#include "status.h"

/* A long fsync wakes now and then, as its requests complete. */
#define TRIES 3

static __u32 run(const char *program, const void *arguments, size_t size)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = size);

	if (bpf_prog_test_run_opts(bpf_program__fd(program_named(program)), &options))
		fail("free some memory and record again", "the kernel would not run a BPF program: %m");
	return options.retval;
}

__u32 kernel_tid(int pid)
{
	int folder = open_of(pid, "", O_PATH | O_DIRECTORY);
	__u32 tid;

	if (folder < 0)
		return 0;
	tid = run("learn_tid", &(__u64){folder}, sizeof(__u64));
	close(folder);
	return tid;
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

static void register_blocked_call(int pid, const char *title)
{
	struct system_call found;
	struct call_event call;

	for (int try = 0; try < TRIES; try++) {
		long long before = switches(pid);
		struct task_event task = {.member = true};

		if (!blocked_in(pid, &found) || !describe(pid, &found, &call))
			return;
		call.tid = task.tid = task.pid = kernel_tid(pid);
		run("register_blocked_call", &call, sizeof(call));
		/* Had it run meanwhile, the next return would be that of some other call. */
		if (blocked_in(pid, &found) && switches(pid) == before) {
			memcpy(task.comm, server.comm, sizeof(task.comm));
			snprintf(task.title, sizeof(task.title), "%s", title);
			name_task(&task);
			return;
		}
		call.call = CALL_NONE;
		run("register_blocked_call", &call, sizeof(call));
	}
}

void register_work_in_progress(void)
{
	enum mark phase;
	__u64 unused;

	for_each_server_process(register_blocked_call);
	if ((phase = running_phase(&unused)))
		run("register_running_phase", (__u64[]){kernel_tid(server.checkpointer), phase},
		    2 * sizeof(__u64));
}
