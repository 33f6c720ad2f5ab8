// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Start, keep time and stop. Other threads drain the rings, sample and write, and this one does the rest. */
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "blocked_calls.h"
#include "cgroup.h"
#include "control.h"
#include "drain.h"
#include "iterators.h"
#include "links.h"
#include "maps.h"
#include "postgres/server_probes.h"
#include "probes.h"
#include "sampler.h"
#include "snapshot.h"
#include "status.h"
#include "storage.h"
#include "tables.h"
#include "target.h"
#include "writer.h"

#define TICK (250 * MS)
#define SNAPSHOT_EVERY (10 * SECOND)
#define LINGER (5 * SECOND)
#define CLOCK_STEP (5 * MS)

static struct options options;
static struct pollfd inputs[2] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}};
static struct pollfd *const signals = &inputs[0], *const control = &inputs[1];
static __u64 began, snapshot_at;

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
	struct text line;
	FILE *out = status_begin(&line, event);

	json_seconds(out, "seconds", now - began);
	json_number(out, "events", rows_kept());
	json_number(out, "lost", events_lost());
	json_number(out, "bytes", writer_bytes());
	target->print_status(out, now);
	if (reason)
		json_text(out, "reason", reason);
	status_send(&line);
}

static void print_probes(FILE *out)
{
	fputs(",\"attached\":", out);
	print_links(out);
	fputs(",\"missing\":", out);
	print_missing_if(out, storage_needs);
	json_flag(out, "direct_reads", reads_directly());
}

static void send_ready(bool shares_device)
{
	struct text line;
	FILE *out = status_begin(&line, "ready");

	print_probes(out);
	fputs(",\"devices\":", out);
	print_disk_names(out);
	json_flag(out, "shares_device", shares_device);
	if (target->print_ready)
		target->print_ready(out);
	json_flag(out, "lingers", options.control);
	status_send(&line);
	if (options.status_fd < 0)
		fputs("recording; Ctrl-C stops\n", stderr);
}

/* The programs read the host's clock, so no event would fall within the recording. */
static void refuse_shifted_clock(void)
{
	long long seconds, nanoseconds;
	char offsets[256];

	if (read_text(offsets, sizeof(offsets), "/proc/self/timens_offsets") &&
	    sscanf(offsets, "%*s %lld %lld", &seconds, &nanoseconds) == 2 && (seconds || nanoseconds))
		fail("record on the host, which can trace a server in any namespace",
		     "this is a time namespace whose monotonic clock is %lld s away from the kernel's",
		     seconds);
}

static void attach(void)
{
	probes_attach_kernel();
	target->attach();
	malloc_trim(0);
	/* Blocks come and go every second. Memory that is handed back would have to be faulted in again. */
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	mallopt(M_TRIM_THRESHOLD, 8 << 20);
	/* The threads inherit this. A shortage of CPU must neither hide itself nor cost events. */
	setpriority(PRIO_PROCESS, 0, -10);
	writer_start();
	drain_open();

	/* The disks' counters are read on both sides of each switch, which bounds what is in doubt. */
	struct sample before, after;

	take_sample(&before, "before-start");
	scope->began = began = now_ns();
	scope->recording = true;
	take_sample(&after, "start");
	if (target->begin)
		target->begin();
	put_snapshot(began, began);
	put_sample(&before);
	put_sample(&after);
	/* Only now, since names are waiting, and a trace opens with its snapshot. */
	drain_start(began);
	sampler_start(began);
}

static void take_snapshot(__u64 now)
{
	put_snapshot(snapshot_at = now, began);
	drain_repeat_names();
}

static bool wall_clock_moved(void)
{
	static __s64 known;
	__s64 before = known;

	known = clock_ns(CLOCK_REALTIME) - now_ns();
	return before && llabs(known - before) > (__s64)CLOCK_STEP;
}

static void each_second(__u64 now)
{
	bool stepped = wall_clock_moved(), requoted = quotas_changed();
	struct sample sample;

	if (stepped || requoted || now - (snapshot_at ?: began) >= SNAPSHOT_EVERY - TICK)
		take_snapshot(now);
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

	wall_clock_moved();
	quotas_changed();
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
		if (target->is_done && target->is_done())
			return "checkpoints";
		if (now < tick)
			continue;
		tick += (now - tick) / TICK * TICK + TICK;
		if (target->follow())
			take_snapshot(now);
		follow_blocked_calls();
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
	sampler_stop();
	drain_finish(end);
	put_sample(&before);
	put_sample(&after);
	put_snapshot(end, began);

	/* Names of relations that were made during the recording can only come now. */
	status_begin(&line, "stopping");
	status_send(&line);
	detach_links(ALL_PROBES);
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
	if (!options.directory_count)
		try_uprobe();
	if (!iterators_open())
		probe_missing(TASK_ITERATOR);
	print_probes(status_begin(&line, "tried"));
	status_send(&line);
	if (options.status_fd < 0)
		fputs("this kernel takes the recorder's probes\n", stderr);
	detach_links(ALL_PROBES);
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
	refuse_shifted_clock();
	catch_signals();
	control->fd = options.control ? STDIN_FILENO : -1;
	target = options.directory_count ? &directory_target : &postgres_target;
	target->open(&options);
	probes_load(&options);
	target->find_roots();
	output = writer_open(&options);
	shares_device = storage_mark_output(output);
	attach();
	send_ready(shares_device);
	stop(record());
	return 0;
}
