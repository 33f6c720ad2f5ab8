// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "probes.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "direct.skel.h"
#include "kernel_types.h"
#include "links.h"
#include "probes.skel.h"
#include "status.h"

#define SEE_WHY "--verbose shows the kernel's reason"

volatile struct scope *scope;
struct probes_bpf *bpf;
static bool verbose, direct_reads;
static char last_blamed[64];
static const char *missing[32];

/* libbpf tells only in its warnings which program it could not load. */
static int on_libbpf_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
	char start[128];
	va_list copy;

	if (level == LIBBPF_WARN) {
		va_copy(copy, arguments);
		vsnprintf(start, sizeof(start), format, copy);
		va_end(copy);
		sscanf(start, "libbpf: prog '%63[^']'", last_blamed);
	}
	return verbose && level != LIBBPF_DEBUG ? vfprintf(stderr, format, arguments) : 0;
}

static bool is_missing(const char *name)
{
	for (size_t i = 0; i < COUNT(missing) && missing[i]; i++)
		if (!strcmp(missing[i], name))
			return true;
	return false;
}

void probe_missing(const char *name)
{
	size_t count = 0;

	while (count < COUNT(missing) && missing[count])
		count++;
	if (count < COUNT(missing) && !is_missing(name))
		missing[count] = strcpy(allocate(strlen(name) + 1), name);
}

void print_missing_if(FILE *out, bool (*matters)(const char *name))
{
	const char *comma = "";

	putc('[', out);
	for (size_t i = 0; i < COUNT(missing) && missing[i]; i++) {
		if (matters && !matters(missing[i]))
			continue;
		fputs(comma, out);
		json_string(out, missing[i]);
		comma = ",";
	}
	putc(']', out);
}

void print_missing(FILE *out)
{
	print_missing_if(out, NULL);
}

static bool is_iterator(const struct bpf_program *program)
{
	return bpf_program__expected_attach_type(program) == BPF_TRACE_ITER;
}

/* The end of the section name, or null if it is attached in another way. */
static const char *tracepoint_of(const struct bpf_program *program)
{
	const char *slash = strrchr(bpf_program__section_name(program), '/');

	return is_iterator(program) ? TASK_ITERATOR : slash ? slash + 1 : NULL;
}

static bool is_classic(const struct bpf_program *program)
{
	return bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT;
}

/* Without one of these the report has a gap that it can name. Without any other, counts would be wrong. */
static bool is_optional(const struct bpf_program *program)
{
	return program && (program == bpf->progs.on_pass_start || program == bpf->progs.on_pass_done ||
	                   program == bpf->progs.on_throttle || program == bpf->progs.on_dirtied ||
	                   program == bpf->progs.on_commit_start || program == bpf->progs.on_commit_done ||
	                   program == bpf->progs.on_log_force || program == bpf->progs.on_remap ||
	                   program == bpf->progs.on_waking || is_iterator(program));
}

static void leave_out_what_is_missing(void)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
	{
		if (!is_optional(program))
			continue;
		if (!is_classic(program) && !is_iterator(program) && !has_tracepoint(tracepoint_of(program)))
			probe_missing(tracepoint_of(program));
		if (is_missing(tracepoint_of(program)))
			bpf_program__set_autoload(program, false);
	}
}

/* The two builds have the same maps, variables and programs, so one skeleton serves both. */
#define SAME_PLACE(section, name)                                                                            \
	(offsetof(struct probes_bpf__##section, name) == offsetof(struct direct_bpf__##section, name))
_Static_assert(SAME_PLACE(bss, scope) && SAME_PLACE(bss, bios_replaced) && SAME_PLACE(bss, learned) &&
                       SAME_PLACE(bss, lost) && SAME_PLACE(bss, totals) && SAME_PLACE(bss, running_calls) &&
                       SAME_PLACE(bss, may_wake) && SAME_PLACE(bss, watched) && SAME_PLACE(bss, unnamed) &&
                       SAME_PLACE(rodata, kernel) && SAME_PLACE(rodata, events_ring_size),
               "the builds' variables differ");

static bool load_build(const struct options *options, struct kernel_facts facts, bool direct)
{
	size_t page = sysconf(_SC_PAGESIZE),
	       ring_size = options->ring_size < page ? page : options->ring_size;

	probes_bpf__destroy(bpf);
	bpf = allocate(sizeof(*bpf));
	if (probes_bpf__create_skeleton(bpf))
		fail("free some memory and record again", "the recorder ran out of memory");
	if (direct)
		bpf->skeleton->data = (void *)direct_bpf__elf_bytes(&bpf->skeleton->data_sz);
	if (bpf_object__open_skeleton(bpf->skeleton, NULL)) {
		if (direct)
			return false;
		fail(SEE_WHY, "cannot open the BPF programs: %m");
	}
	bpf->rodata->kernel = facts;
	bpf->rodata->events_ring_size = ring_size;
	bpf_map__set_max_entries(bpf->maps.events, ring_size);
	leave_out_what_is_missing();
	last_blamed[0] = 0;
	return !probes_bpf__load(bpf);
}

/* False if the kernel refused an optional program, which is then noted as missing. */
static bool try_to_load(const struct options *options, struct kernel_facts facts)
{
	struct bpf_program *blamed;
	int error;

	if (load_build(options, facts, false))
		return true;
	error = errno;
	blamed = bpf_object__find_program_by_name(bpf->obj, last_blamed);
	if (!is_optional(blamed) || is_missing(tracepoint_of(blamed)))
		fail(error == EPERM ? "run it as root, on the host or in a privileged container, without "
		                      "kernel lockdown"
		                    : SEE_WHY,
		     "the kernel refused the BPF programs: %s", strerror(error));
	probe_missing(tracepoint_of(blamed));
	return false;
}

void probes_load(const struct options *options)
{
	struct kernel_facts facts;

	verbose = options->verbose;
	libbpf_set_print(on_libbpf_message);
	facts = kernel_open();
	direct_reads = has_function("bpf_rdonly_cast") && load_build(options, facts, true);
	while (!direct_reads && !try_to_load(options, facts))
		;
	scope = &bpf->bss->scope;
}

/* The program runs even while its event is disabled. Enabled, the event would count each hit for nobody. */
static struct bpf_link *attach_classic(struct bpf_program *program, const char *path)
{
	int event = open_classic_tracepoint(path);
	struct bpf_link *link = event < 0 ? NULL : bpf_program__attach_perf_event(program, event);

	if (link)
		ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
	return link;
}

static struct bpf_link *attach_tracepoint(struct bpf_program *program)
{
	if (is_classic(program))
		return attach_classic(program, strchr(bpf_program__section_name(program), '/') + 1);
	return bpf_program__attach(program);
}

static void attach_syscall(struct bpf_program *program, const char *edge, const char *call)
{
	char path[64], *name = path + strlen("syscalls/");

	snprintf(path, sizeof(path), "syscalls/sys_%s_%s", edge, call);
	if (!keep_link(KERNEL_LINKS, "syscall", name, attach_classic(program, path)))
		fail("the kernel needs CONFIG_FTRACE_SYSCALLS, and tracefs must be mounted or mountable",
		     "cannot attach to the tracepoint %s: %m", name);
}

void probes_attach_kernel(void)
{
	const struct {
		struct bpf_program *program;
		const char *call;
	} calls[] = {
	        {bpf->progs.enter_fsync, "fsync"},
	        {bpf->progs.enter_fdatasync, "fdatasync"},
	        {bpf->progs.enter_sync_file_range, "sync_file_range"},
	        {bpf->progs.enter_pwrite64, "pwrite64"},
	        {bpf->progs.enter_pwritev, "pwritev"},
	        {bpf->progs.enter_pwritev2, "pwritev2"},
	        {bpf->progs.enter_write, "write"},
	        {bpf->progs.enter_writev, "writev"},
	        {bpf->progs.enter_fallocate, "fallocate"},
	};
	struct bpf_program *program;

	/* Each exit before its entry, so that no call is left open. */
	for (size_t i = 0; i < COUNT(calls); i++) {
		attach_syscall(bpf->progs.exit_call, "exit", calls[i].call);
		attach_syscall(calls[i].program, "enter", calls[i].call);
	}
	attach_syscall(bpf->progs.enter_exit_group, "enter", "exit_group");
	bpf_object__for_each_program(program, bpf->obj)
	{
		if (!tracepoint_of(program) || is_iterator(program) || !bpf_program__autoload(program) ||
		    keep_link(KERNEL_LINKS, "tracepoint", tracepoint_of(program), attach_tracepoint(program)))
			continue;
		if (!is_optional(program))
			fail(SEE_WHY, "cannot attach to the tracepoint %s: %m", tracepoint_of(program));
		probe_missing(tracepoint_of(program));
	}
	kernel_close();
}

struct bpf_program *program_named(const char *name)
{
	return bpf_object__find_program_by_name(bpf->obj, name);
}

bool reads_directly(void)
{
	return direct_reads;
}
