// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A PostgreSQL cluster as the target: attach to it, and follow it through restarts. */
#include "target.h"

#include <string.h>

#include "blocked_calls.h"
#include "drain.h"
#include "links.h"
#include "maps.h"
#include "postgres/describe.h"
#include "postgres/directories.h"
#include "postgres/progress.h"
#include "postgres/server.h"
#include "postgres/server_probes.h"
#include "postgres/sessions.h"
#include "probes.h"
#include "sampler.h"
#include "storage.h"

static const struct options *options;

static void open_server(const struct options *given)
{
	options = given;
	server_open(options->postmaster, options->replay);
}

static void find_roots(void)
{
	directories_open();
	memcpy((void *)&scope->comm, server.comm, sizeof(scope->comm));
}

static void register_process(int pid, const char *title)
{
	register_blocked_call(pid, pid, title);
}

static void attach(void)
{
	enum mark phase;
	__u64 unused;

	if (server.replayed)
		return;
	server_follow();
	attach_phases(!options->no_usdt);
	if (server.checkpointer)
		attach_checkpointer(!options->no_usdt);
	for_each_server_process(register_process);
	if ((phase = running_phase(&unused)))
		run_program("register_running_phase", (__u64[]){kernel_tid(server.checkpointer), phase},
		            2 * sizeof(__u64));
	sessions_follow();
	sampler_open(activity_lacks());
}

static void begin(void)
{
	__u64 phase_began = 0;
	enum mark phase = running_phase(&phase_began);

	if (phase)
		progress_found(phase, in_restartpoint(), phase_began, kernel_tid(server.checkpointer));
}

static bool follow(void)
{
	enum server_change change;
	bool moved;

	if (server.replayed)
		return false;
	change = server_follow();
	moved = directories_scan(change & STARTED);
	sessions_follow();
	/* A uprobe holds its file open, which would keep that filesystem from being unmounted. */
	if (!server.up && server.binary.elf && storage_could_be_unmounted(server.binary.fd)) {
		detach_links(PHASE_LINKS | CHECKPOINTER_LINKS);
		binary_close(&server.binary);
	}
	if (change & NEW_BINARY)
		attach_phases(!options->no_usdt);
	if (change & NEW_CHECKPOINTER)
		attach_checkpointer(!options->no_usdt);
	/* It ran unseen until now. */
	if ((change & NEW_BINARY || (moved && change & STARTED)) && has_checkpointed())
		drain_missed(EV_MARK, now_ns() - (clock_ns(CLOCK_BOOTTIME) - server.born_ns));
	return moved;
}

static bool has_enough_checkpoints(void)
{
	return options->checkpoints && progress_now().whole >= options->checkpoints;
}

static int postmaster(void)
{
	return server.postmaster;
}

const struct target postgres_target = {
        .open = open_server,
        .find_roots = find_roots,
        .attach = attach,
        .begin = begin,
        .follow = follow,
        .is_done = has_enough_checkpoints,
        .pid = postmaster,
        .print_ready = print_server_ready,
        .print_status = print_server_status,
        .print_snapshot = describe_server,
        .print_sample = sample_server,
        .role_of_member = role_of_member,
        .take_mark = progress_mark,
        .take_call = progress_call,
        .read_activity = read_activity,
        .read_logged = read_logged,
        .forget_activity = forget_activity,
};
