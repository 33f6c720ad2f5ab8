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

#ifdef __aarch64__
#define SOME_SYSCALL "__arm64_sys_syncfs"
#else
#define SOME_SYSCALL "__x64_sys_syncfs"
#endif
#define SEE_WHY "--verbose shows the kernel's reason"

volatile struct scope *scope;
struct probes_bpf *bpf;
static bool verbose, direct_reads, use_fentry;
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

static bool is_named(const struct bpf_program *program, const char *start)
{
	return !strncmp(bpf_program__name(program), start, strlen(start));
}

static bool is_on_return(const struct bpf_program *program)
{
	return is_named(program, "exit_") || is_named(program, "fexit_");
}

static bool is_fentry(const struct bpf_program *program)
{
	return is_named(program, "fentry_") || is_named(program, "fexit_");
}

/* The system call that it is on, or null. bpf/syscall.h names these programs. */
static const char *syscall_of(const struct bpf_program *program)
{
	bool is_on_call = is_named(program, "enter_") || is_on_return(program) || is_fentry(program);

	return is_on_call ? strchr(bpf_program__name(program), '_') + 1 : NULL;
}

/* The name of its system call or its tracepoint, or null if it is attached in another way. */
static const char *probe_of(const struct bpf_program *program)
{
	const char *slash = strrchr(bpf_program__section_name(program), '/');

	return syscall_of(program) ?: is_iterator(program) ? TASK_ITERATOR : slash ? slash + 1 : NULL;
}

static bool is_classic(const struct bpf_program *program)
{
	return bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT;
}

static bool is_one_of(const struct bpf_program *program, const char *const *probes)
{
	const char *probe = program ? probe_of(program) : NULL;

	while (probe && *probes && strncmp(probe, *probes, strlen(*probes)))
		probes++;
	return probe && *probes;
}

/* Without one of these the report has a gap that it can name. Without any other, counts would be wrong. */
static bool is_optional(const struct bpf_program *program)
{
	static const char *const probes[] = {
	        "writeback_", "balance_dirty_pages", "jbd2_",        "xfs_",        "io_",
	        "msync",      "block_bio_remap",     "sched_waking", TASK_ITERATOR, NULL};

	return is_one_of(program, probes);
}

/* PostgreSQL writes its files through no mapping, libaio or copy, so its host is spared these. */
static bool is_only_for_any_writer(const struct bpf_program *program)
{
	static const char *const probes[] = {"writeback_dirty_folio",
	                                     "writeback_dirty_page",
	                                     "msync",
	                                     "io_submit",
	                                     "io_getevents",
	                                     "sendfile",
	                                     "splice",
	                                     "copy_file_range",
	                                     NULL};

	return is_one_of(program, probes);
}

/* A tracepoint that was renamed has a program for each name. */
static bool is_for_another_kernel(const struct bpf_program *program)
{
	if (program == bpf->progs.on_page_dirtied || program == bpf->progs.on_uring_submit_sqe)
		return !has_tracepoint(probe_of(program));
	return (program == bpf->progs.on_folio_dirtied && has_tracepoint("writeback_dirty_page")) ||
	       (program == bpf->progs.on_uring_submit && has_tracepoint("io_uring_submit_sqe"));
}

static bool is_wanted(const struct bpf_program *program, bool any_writer)
{
	if (is_for_another_kernel(program) || (!any_writer && is_only_for_any_writer(program)))
		return false;
	/* A server has no use for the io_uring of a kernel that old, so nothing is missing. */
	if (!any_writer && is_one_of(program, (const char *const[]){"io_uring_", NULL}) &&
	    !has_tracepoint("io_uring_complete"))
		return false;
	if (syscall_of(program) && !strcmp(syscall_of(program), "exit_group") && any_writer)
		return false;
	/* The tracepoints' programs for returns are always loaded, for probes_attach_returns. */
	return !syscall_of(program) || is_named(program, "exit_") || is_fentry(program) == use_fentry;
}

static bool kernel_lacks(const struct bpf_program *program)
{
	if (syscall_of(program))
		return (!strcmp(syscall_of(program), "msync") && !has_function("bpf_find_vma")) ||
		       (is_fentry(program) &&
		        !has_function(strchr(bpf_program__section_name(program), '/') + 1));
	return !is_classic(program) && !is_iterator(program) && !has_tracepoint(probe_of(program));
}

static void choose_programs(bool any_writer)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
	{
		bool wanted = is_wanted(program, any_writer);

		/* On x86, a call with no arguments is only an alias of the function that BTF describes. */
		if (wanted && is_fentry(program) && !strcmp(syscall_of(program), "sync") &&
		    has_function("__do_sys_sync"))
			bpf_program__set_attach_target(program, 0, "__do_sys_sync");
		if (wanted && is_optional(program) && kernel_lacks(program))
			probe_missing(probe_of(program));
		bpf_program__set_autoload(program,
		                          wanted && !(is_optional(program) && is_missing(probe_of(program))));
	}
}

/* The two builds have the same maps, variables and programs, so one skeleton serves both. */
#define SAME_PLACE(section, name)                                                                            \
	(offsetof(struct probes_bpf__##section, name) == offsetof(struct direct_bpf__##section, name))
_Static_assert(SAME_PLACE(bss, scope) && SAME_PLACE(bss, bios_replaced) && SAME_PLACE(bss, learned) &&
                       SAME_PLACE(bss, lost) && SAME_PLACE(bss, totals) && SAME_PLACE(bss, running_calls) &&
                       SAME_PLACE(bss, may_wake) && SAME_PLACE(bss, watched) && SAME_PLACE(bss, unnamed) &&
                       SAME_PLACE(rodata, kernel) && SAME_PLACE(rodata, any_writer) &&
                       SAME_PLACE(rodata, events_ring_size),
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
	bpf->rodata->any_writer = options->directory_count;
	choose_programs(options->directory_count);
	last_blamed[0] = 0;
	return !probes_bpf__load(bpf);
}

/* False if the kernel refused fentry, or an optional program, which is then noted as missing. */
static bool try_to_load(const struct options *options, struct kernel_facts facts)
{
	struct bpf_program *blamed;
	int error;

	if (load_build(options, facts, false))
		return true;
	error = errno;
	blamed = bpf_object__find_program_by_name(bpf->obj, last_blamed);
	if (blamed && is_fentry(blamed))
		return use_fentry = false;
	if (!is_optional(blamed) || is_missing(probe_of(blamed)))
		fail(error == EPERM ? "run it as root, on the host or in a privileged container, without "
		                      "kernel lockdown"
		                    : SEE_WHY,
		     "the kernel refused the BPF programs: %s", strerror(error));
	probe_missing(probe_of(blamed));
	return false;
}

void probes_load(const struct options *options)
{
	struct kernel_facts facts;

	verbose = options->verbose;
	libbpf_set_print(on_libbpf_message);
	facts = kernel_open();
	use_fentry = !options->no_fentry && takes_fexit(SOME_SYSCALL);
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

static void attach_syscall(enum link_group group, struct bpf_program *program)
{
	char name[64];

	snprintf(name, sizeof(name), "sys_%s_%s", is_on_return(program) ? "exit" : "enter",
	         syscall_of(program));
	if (keep_link(group, is_fentry(program) ? "fentry" : "syscall", name, attach_tracepoint(program)))
		return;
	if (is_optional(program))
		probe_missing(syscall_of(program));
	else if (is_fentry(program))
		fail("--no-fentry uses tracepoints instead", "cannot attach to the system call %s: %m",
		     syscall_of(program));
	else
		fail("the kernel needs CONFIG_FTRACE_SYSCALLS, and tracefs must be mounted or mountable",
		     "cannot attach to the tracepoint %s: %m", name);
}

static void attach_syscalls(enum link_group group, bool fentry, bool returns)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
	{
		if (syscall_of(program) && bpf_program__autoload(program) &&
		    !is_missing(syscall_of(program)) && is_fentry(program) == fentry &&
		    is_on_return(program) == returns)
			attach_syscall(group, program);
	}
}

static void attach_kernel_event(struct bpf_program *program)
{
	if (!probe_of(program) || syscall_of(program) || is_iterator(program) ||
	    !bpf_program__autoload(program) ||
	    keep_link(KERNEL_LINKS, "tracepoint", probe_of(program), attach_tracepoint(program)))
		return;
	if (!is_optional(program))
		fail(SEE_WHY, "cannot attach to the tracepoint %s: %m", probe_of(program));
	probe_missing(probe_of(program));
}

/* Whatever ends a call is attached before what begins it, so that no call is left open. */
void probes_attach_kernel(void)
{
	struct bpf_program *program;

	attach_syscalls(KERNEL_LINKS, use_fentry, true);
	attach_syscalls(KERNEL_LINKS, use_fentry, false);
	attach_kernel_event(bpf->progs.on_uring_complete);
	bpf_object__for_each_program(program, bpf->obj)
	{
		if (program != bpf->progs.on_uring_complete)
			attach_kernel_event(program);
	}
	kernel_close();
}

void probes_attach_returns(void)
{
	if (use_fentry)
		attach_syscalls(RETURN_LINKS, false, true);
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
