// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "kernel_types.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "status.h"

static struct btf *btf;
static int tracefs = -1;

/* Not counting the context pointer that every one starts with. -1 if there is no such tracepoint. */
static int argument_count(const char *tracepoint)
{
	const struct btf_type *type;
	char name[96];
	int id;

	snprintf(name, sizeof(name), "btf_trace_%s", tracepoint);
	id = btf__find_by_name_kind(btf, name, BTF_KIND_TYPEDEF);
	if (id < 0)
		return -1;
	for (type = btf__type_by_id(btf, id); !btf_is_func_proto(type);)
		type = btf__type_by_id(btf, type->type);
	return btf_vlen(type) - 1;
}

struct kernel_facts kernel_open(void)
{
	struct timespec tick;

	btf = btf__load_vmlinux_btf();
	if (!btf)
		fail("boot a kernel built with CONFIG_DEBUG_INFO_BTF, as distributions' are from 5.10",
		     "this kernel has no BTF: /sys/kernel/btf/vmlinux cannot be read");
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return (struct kernel_facts){
	        .bio_after_queue = argument_count("block_bio_queue") == 2,
	        .request_after_queue = argument_count("block_rq_issue") == 2,
	        .pause_is_seventh = argument_count("balance_dirty_pages") == 8,
	        .page_shift = __builtin_ctzl(sysconf(_SC_PAGESIZE)),
	        .jiffy_ns = tick.tv_nsec,
	};
}

bool has_tracepoint(const char *name)
{
	return argument_count(name) >= 0;
}

bool has_struct(const char *module, const char *name)
{
	struct btf *own;
	bool found;

	if (btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT) >= 0)
		return true;
	own = path_exists("/sys/kernel/btf/%s", module) ? btf__load_module_btf(module, btf) : NULL;
	found = own && btf__find_by_name_kind(own, name, BTF_KIND_STRUCT) >= 0;
	btf__free(own);
	return found;
}

/* Where tracefs is not mounted, a mount that is attached nowhere and goes with its descriptor. */
static int open_tracefs(void)
{
	int context, mount = -1;

	if (path_exists("/sys/kernel/tracing/events"))
		return open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
	context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0)
		return -1;
	if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		mount = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	close(context);
	return mount;
}

int open_syscall_tracepoint(const char *name)
{
	struct perf_event_attr event = {.type = PERF_TYPE_TRACEPOINT, .size = sizeof(event)};
	long long id;

	if (tracefs < 0 && (tracefs = open_tracefs()) < 0)
		return -1;
	id = read_number("/proc/self/fd/%d/events/syscalls/%s/id", tracefs, name);
	if (id < 0)
		return -1;
	event.config = id;
	/* The program runs on every CPU, whichever is named here. */
	return syscall(SYS_perf_event_open, &event, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
}

void kernel_close(void)
{
	btf__free(btf);
	if (tracefs >= 0)
		close(tracefs);
}
