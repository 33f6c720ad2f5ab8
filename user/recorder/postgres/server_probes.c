// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/server_probes.h"

#include <bpf/libbpf.h>
#include <string.h>

#include "links.h"
#include "postgres/server.h"
#include "probes.h"
#include "status.h"

#define MAX_SITES 4
#define ALL_PROCESSES (-1)
#define THIS_PROCESS 0
#define UPROBES_NEED "the kernel needs CONFIG_UPROBE_EVENTS, and the recorder CAP_SYS_ADMIN"

static const char *kind = "uprobes";

static bool at_offset(enum link_group group, const char *program, int pid, __u64 offset, const char *how,
                      const char *name)
{
	return offset && keep_link(group, how, name,
	                           bpf_program__attach_uprobe(program_named(program), false, pid,
	                                                      server.binary.path, offset));
}

static bool at_function(enum link_group group, const char *program, int pid, const char *function)
{
	return at_offset(group, program, pid, function_offset(&server.binary, function), "uprobe", function);
}

/* A plain uprobe where the note points: libbpf refuses some of the stock notes for their operands. */
static bool at_note(const char *program, const char *probe)
{
	__u64 offsets[MAX_SITES];
	size_t count = probe_offsets(&server.binary, probe, offsets, MAX_SITES);
	bool attached = false;

	for (size_t i = 0; i < count; i++)
		attached |= at_offset(PHASE_LINKS, program, ALL_PROCESSES, offsets[i], "usdt", probe);
	return attached;
}

void attach_phases(bool use_usdt)
{
	const struct {
		const char *program, *probe, *function;
	} marks[] = {
	        /* The note for a start is not reached by restartpoints, and comes after the log line. */
	        {"on_checkpoint", NULL, "CreateCheckPoint"},
	        {"on_restartpoint", NULL, "CreateRestartPoint"},
	        /* From 14 the log's write time includes the SLRUs, and the commit log is the first of them.
	         */
	        {"on_write_phase", "buffer__checkpoint__start",
	         server.major >= 14 ? "CheckPointCLOG" : "CheckPointBuffers"},
	        {"on_sync_phase", "buffer__checkpoint__sync__start", "ProcessSyncRequests"},
	        {"on_cleanup_phase", "buffer__checkpoint__done",
	         server.major >= 14 ? "CheckPointTwoPhase" : "CheckPointReplicationOrigin"},
	        /* What the checkpointer calls after every checkpoint, finished or not. */
	        {"on_end", NULL, server.major >= 17 ? "smgrdestroyall" : "smgrcloseall"},
	        /* archive_cleanup_command comes before that, and is no part of a restartpoint's total. */
	        {"on_end", NULL, "ExecuteRecoveryCommand"},
	};

	detach_links(PHASE_LINKS);
	scope->stats_at = layouts_known() ? variable_distance(&server.binary, "CheckpointStats") : 0;
	/* These serve in any version, since a buffer's descriptor has to prove its own index. */
	scope->error_context_at = variable_distance(&server.binary, "error_context_stack");
	scope->descriptors_at = variable_distance(&server.binary, "BufferDescriptors");
	kind = use_usdt && at_note("on_end", "checkpoint__done") ? "usdt" : "uprobes";
	for (size_t i = 0; i < COUNT(marks); i++) {
		if (use_usdt && marks[i].probe && at_note(marks[i].program, marks[i].probe))
			continue;
		if (!function_offset(&server.binary, marks[i].function)) {
			/* With no other mark, the checkpointer's next long sleep is the end. */
			if (!layouts_known() && !strcmp(marks[i].program, "on_end"))
				continue;
			fail("13 to 19 are known to work; `ckpttrace report` can still read its log",
			     "this PostgreSQL does not export %s, which marks a phase", marks[i].function);
		}
		if (!at_function(PHASE_LINKS, marks[i].program, ALL_PROCESSES, marks[i].function))
			fail(UPROBES_NEED, "cannot put a uprobe on %s: %m", marks[i].function);
	}
	if (!at_function(PHASE_LINKS, "on_failure", ALL_PROCESSES, "AbortCurrentTransaction"))
		probe_missing("failed-transactions");
}

void attach_checkpointer(bool use_usdt)
{
	static const struct {
		const char *program, *probe;
	} extras[] = {
	        {"on_listed", "buffer__sync__start"},
	        /* The rest are the patched server's. */
	        {"on_sort_start", "checkpoint__sort__start"},
	        {"on_sort_done", "checkpoint__sort__done"},
	        {"on_batch_done", "writeback__batch__done"},
	        {"on_nap_start", "checkpoint__nap__start"},
	        {"on_nap_done", "checkpoint__nap__done"},
	        {"on_wal_cleanup_start", "wal__cleanup__start"},
	        {"on_wal_cleanup_done", "wal__cleanup__done"},
	};
	int pid = server.checkpointer;
	bool naps;
	__u64 site;

	detach_links(CHECKPOINTER_LINKS);
	/* The first thing done after an error. The usual end comes only after a sleep of a second. */
	at_function(CHECKPOINTER_LINKS, "on_end", pid, "LWLockReleaseAll");
	/* From 18 it reports a shutdown checkpoint, then waits for the archiver and senders to finish. */
	if (server.major >= 18)
		at_function(CHECKPOINTER_LINKS, "on_end", pid, "SendPostmasterSignal");
	naps = at_function(CHECKPOINTER_LINKS, "on_latch_wait", pid, "WaitEventSetWait");
	naps &= at_function(CHECKPOINTER_LINKS, "on_sleep", pid, "pg_usleep");
	if (!naps && path_exists("/proc/%d", pid))
		probe_missing("naps");
	for (size_t i = 0; use_usdt && i < COUNT(extras); i++) {
		if (!probe_offsets(&server.binary, extras[i].probe, &site, 1))
			continue;
		if (!keep_link(CHECKPOINTER_LINKS, "usdt", extras[i].probe,
		               bpf_program__attach_usdt(program_named(extras[i].program), pid,
		                                        server.binary.path, "postgresql", extras[i].probe,
		                                        NULL)))
			probe_missing(extras[i].probe);
		else if (i)
			kind = "patched";
	}
}

void try_uprobe(void)
{
	extern const char __executable_start[];
	size_t offset = (size_t)try_uprobe - (size_t)__executable_start;
	struct bpf_link *link = bpf_program__attach_uprobe(program_named("on_end"), false, THIS_PROCESS,
	                                                   "/proc/self/exe", offset);

	if (!link)
		fail(UPROBES_NEED, "cannot attach a uprobe: %m");
	bpf_link__destroy(link);
}

const char *server_probe_kind(void)
{
	return server.replayed ? "replay" : kind;
}
