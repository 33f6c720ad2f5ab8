// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "kernel_types.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "status.h"

static struct btf *btf;
static int tracefs = -1;
static bool whole_folios;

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

/* CO-RE cannot find a constant whose enum has no name. 0 if there is no such flag. */
static __u32 flag_named(const char *name)
{
	for (__u32 id = 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		for (int i = 0; btf_is_enum(type) && !type->name_off && i < btf_vlen(type); i++)
			if (!strcmp(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name))
				return 1u << (btf_enum(type)[i].val & 31);
	}
	return 0;
}

static bool has_struct(const char *name)
{
	return btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT) >= 0;
}

struct kernel_facts kernel_open(void)
{
	struct timespec tick;

	btf = btf__load_vmlinux_btf();
	if (!btf)
		fail("boot a kernel built with CONFIG_DEBUG_INFO_BTF, as distributions' are from 5.10",
		     "this kernel has no BTF: /sys/kernel/btf/vmlinux cannot be read");
	/* It became iomap_folio_state as it learned which of a folio's blocks are dirty. */
	whole_folios = has_struct("iomap_page");
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return (struct kernel_facts){
	        .queue_first.queue = argument_count("block_bio_queue") == 2,
	        .queue_first.split = argument_count("block_split") == 3,
	        .queue_first.remap = argument_count("block_bio_remap") == 4,
	        .queue_first.request = argument_count("block_rq_issue") == 2,
	        .was_queued = flag_named("BIO_TRACE_COMPLETION"),
	        .pause_is_seventh = argument_count("balance_dirty_pages") == 8,
	        .page_shift = __builtin_ctzl(sysconf(_SC_PAGESIZE)),
	        .jiffy_ns = tick.tv_nsec,
	};
}

bool writes_whole_folios(const char *filesystem)
{
	return whole_folios && filesystem && !strcmp(filesystem, "xfs");
}

bool has_function(const char *name)
{
	return btf__find_by_name_kind(btf, name, BTF_KIND_FUNC) >= 0;
}

bool has_tracepoint(const char *name)
{
	int count = argument_count(name);

	/* Its arguments are plain numbers, so the verifier would not notice that they had moved. */
	if (!strcmp(name, "balance_dirty_pages"))
		return count == 8 || count == 12;
	if (!strcmp(name, "block_bio_remap") && !flag_named("BIO_TRACE_COMPLETION"))
		return false;
	/* These came to pass the request itself when io_uring was split into files, as its types show. */
	if (!strncmp(name, "io_uring_", 9) &&
	    (argument_count("io_uring_submit_sqe") > 2 || !has_struct("io_cqe")))
		return false;
	return count >= 0;
}

/* A kernel can load such a program and then refuse to attach it, so an empty one is attached for a moment. */
bool takes_fexit(const char *function)
{
	const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
	                                   {.code = BPF_JMP | BPF_EXIT}};
	int id = btf__find_by_name_kind(btf, function, BTF_KIND_FUNC), program, link;
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
	            .attach_btf_id = id);

	/* Before this type came, detaching from a call that was asleep could crash the kernel. */
	if (id < 0 || !has_struct("bpf_tramp_image"))
		return false;
	program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "try_fexit", "GPL", nothing, COUNT(nothing), &options);
	if (program < 0)
		return false;
	if ((link = bpf_raw_tracepoint_open(NULL, program)) >= 0)
		close(link);
	close(program);
	return link >= 0;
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

int open_classic_tracepoint(const char *name)
{
	struct perf_event_attr event = {.type = PERF_TYPE_TRACEPOINT, .size = sizeof(event)};
	long long id;

	if (tracefs < 0 && (tracefs = open_tracefs()) < 0)
		return -1;
	id = read_number("/proc/self/fd/%d/events/%s/id", tracefs, name);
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
	btf = NULL;
	tracefs = -1;
}
