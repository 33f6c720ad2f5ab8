// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Start, keep time and stop. One thread drains the rings, one writes, and this one does what may block. */
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "control.h"
#include "drain.h"
#include "facts.h"
#include "links.h"
#include "probes.h"
#include "progress.h"
#include "server.h"
#include "server_probes.h"
#include "status.h"
#include "storage.h"
#include "tables.h"
#include "writer.h"

#define TICK (250 * MS)
#define SNAPSHOT_EVERY (10 * SECOND)
#define LINGER (5 * SECOND)

static struct options options;
static struct pollfd inputs[2] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}};
static struct pollfd *const signals = &inputs[0], *const control = &inputs[1];
static __u64 began;

static void catch_signals(void)
{
	sigset_t stopping;

	sigemptyset(&stopping);
	sigaddset(&stopping, SIGINT);
	sigaddset(&stopping, SIGTERM);
	sigaddset(&stopping, SIGHUP);
	sigprocmask(SIG_BLOCK, &stopping, NULL);
	signals->fd = signalfd(-1, &stopping, SFD_CLOEXEC);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static void send_progress(const char *event, __u64 now, const char *reason)
{
	struct progress progress = progress_now();
	struct text line;
	FILE *out = status_begin(&line, event);

	json_seconds(out, "seconds", now - began);
	json_number(out, "events", rows_kept());
	json_number(out, "lost", events_lost());
	json_number(out, "bytes", writer_bytes());
	json_number(out, "checkpoints", progress.whole);
	json_text(out, "phase", phase_name(progress.phase));
	json_seconds(out, "phase_seconds", progress.phase ? (long long)(now - progress.phase_began) : -1);
	json_number(out, "written", progress.written);
	json_number(out, "to_write", progress.to_write);
	json_seconds(out, "next_due_s", next_due_ns());
	json_flag(out, "server_up", server.checkpointer != 0);
	if (reason)
		json_text(out, "reason", reason);
	status_send(&line);
}

static void print_probes(FILE *out)
{
	fputs(",\"attached\":", out);
	print_links(out);
	fputs(",\"missing\":", out);
	print_missing(out);
}

static void send_ready(bool shares_device)
{
	struct text line;
	FILE *out = status_begin(&line, "ready");

	print_probes(out);
	fputs(",\"devices\":", out);
	print_disk_names(out);
	json_flag(out, "shares_device", shares_device);
	json_flag(out, "lingers", options.control);
	status_send(&line);
	if (options.status_fd < 0)
		fprintf(stderr, "recording PostgreSQL %d; Ctrl-C stops\n", server.major);
}

/* An fsync that already hangs is the very thing that people start a recording for. Returns its file, or -1.
 */
static int adopt_running_sync(struct call_event *call)
{
	struct learned learned;
	char path[64];
	int theirs, file;

	*call = (struct call_event){.call = running_sync(&theirs), .tid = server.checkpointer, .buffer = -1};
	if (!call->call)
		return -1;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", server.checkpointer, theirs);
	file = open(path, O_PATH | O_CLOEXEC);
	if (file < 0)
		return -1;
	learned = learn_file(file, true);
	call->file = learned.file;
	call->owner = FILE_OWNER(learned.file);
	call->flags = CALLFLAG_BEGAN_EARLIER;
	call->time = now_ns();
	/* In a pid namespace, the number by which the kernel knows the checkpointer is not to be had. */
	if (learned.tid == (__u32)gettid() && (call->owner == OWNER_DATA || call->owner == OWNER_WAL))
		adopt_call(call);
	return file;
}

static void attach(void)
{
	struct call_event adopted;
	int file, unused;

	memcpy((void *)&scope->comm, server.comm, sizeof(scope->comm));
	scope->epoch = 1;
	server_follow();
	file = adopt_running_sync(&adopted);
	probes_attach_kernel();
	attach_phases(!options.no_usdt);
	if (server.checkpointer)
		attach_checkpointer(!options.no_usdt);
	if (file >= 0 && !running_sync(&unused))
		disown_call(&adopted);
	malloc_trim(0);
	writer_start();
	drain_start();

	/* The disks' counters are read on both sides of each switch, which bounds what is in doubt. */
	struct sample before, after;
	__u64 phase_began = 0;
	enum mark phase;

	take_sample(&before, "before-start");
	scope->began = began = now_ns();
	scope->recording = true;
	take_sample(&after, "start");
	phase = running_phase(&phase_began);
	progress_found(phase, server.recovering, phase_began);
	put_snapshot(began, began);
	put_sample(&before);
	put_sample(&after);
	if (file >= 0) {
		learn_file(file, true);
		close(file);
	}
}

static void follow_server(void)
{
	enum server_change change = server_follow();

	if (change == NEW_BINARY)
		attach_phases(!options.no_usdt);
	if (change != SAME_CHECKPOINTER)
		attach_checkpointer(!options.no_usdt);
}

static void each_second(__u64 now)
{
	static __u64 snapshot_at;
	struct sample sample;

	if (storage_scan() || now - (snapshot_at ?: began) >= SNAPSHOT_EVERY - TICK) {
		put_snapshot(snapshot_at = now, began);
		drain_repeat_names();
		scope->epoch++;
	}
	take_sample(&sample, NULL);
	put_sample(&sample);
	count_skipped();
	close_notes();
}

/* Takes commands until the deadline or the first input. True if a signal came. */
static bool wait_until(__u64 deadline)
{
	struct signalfd_siginfo taken;
	__u64 now = now_ns();

	if (poll(inputs, COUNT(inputs), deadline > now ? (deadline - now + MS - 1) / MS : 0) <= 0)
		return false;
	if (control->revents && !control_read())
		control->fd = -1;
	return signals->revents && read(signals->fd, &taken, sizeof(taken)) > 0;
}

/* Returns why it stopped. */
static const char *record(void)
{
	__u64 end = options.duration_ns ? began + options.duration_ns : ~0ull, tick = began + TICK;
	__u64 second = began + SECOND;

	for (;;) {
		bool signalled = wait_until(tick < end ? tick : end);
		__u64 now = now_ns();

		if (signalled)
			return "signal";
		if (control_stop_reason() || writer_stop_reason())
			return control_stop_reason() ?: writer_stop_reason();
		if (options.control && control->fd < 0)
			return "control-closed";
		if (now >= end)
			return "duration";
		if (options.checkpoints && progress_now().whole >= options.checkpoints)
			return "checkpoints";
		if (now < tick)
			continue;
		tick += (now - tick) / TICK * TICK + TICK;
		follow_server();
		if (now >= second) {
			second += (now - second) / SECOND * SECOND + SECOND;
			each_second(now);
		}
		send_progress("status", now, NULL);
	}
}

static void stop(const char *reason)
{
	struct sample before, after;
	struct text line;
	__u64 end, deadline;

	take_sample(&before, "stop");
	scope->recording = false;
	end = now_ns();
	take_sample(&after, "after-stop");
	count_skipped();
	drain_finish(end);
	put_sample(&before);
	put_sample(&after);
	put_snapshot(end, began);

	/* Names of relations that were made during the recording can only come now. */
	status_begin(&line, "stopping");
	status_send(&line);
	detach_links(ALL_LINKS);
	for (deadline = now_ns() + LINGER; control->fd >= 0 && now_ns() < deadline && !wait_until(deadline);)
		;
	close_notes();
	writer_finish(reason, end);
	send_progress("stopped", end, reason);
}

/* Nothing is in scope, so the programs record nothing while they are attached. */
static void try_kernel(void)
{
	struct text line;

	probes_load(&options);
	probes_attach_kernel();
	try_uprobe();
	print_probes(status_begin(&line, "tried"));
	status_send(&line);
	if (options.status_fd < 0)
		fputs("this kernel takes the recorder's probes\n", stderr);
	detach_links(ALL_LINKS);
}

int main(int argc, char **argv)
{
	bool shares_device;
	int output;

	options = parse_options(argc, argv);
	status_use(options.status_fd);
	if (geteuid())
		fail("run it with sudo", "tracing the kernel needs root");
	if (options.try_kernel) {
		try_kernel();
		return 0;
	}
	catch_signals();
	control->fd = options.control ? STDIN_FILENO : -1;
	server_open(options.postmaster);
	probes_load(&options);
	storage_scan();
	output = writer_open(&options);
	shares_device = storage_mark_output(output);
	attach();
	send_ready(shares_device);
	stop(record());
	return 0;
}
