// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sampler.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "hash.h"
#include "iterators.h"
#include "maps.h"
#include "outbox.h"
#include "probes.h"
#include "status.h"
#include "target.h"

/* Rounds come less often where they would take over 1 / DUTY of the host's CPU time. */
#define SHORTEST_ROUND (50 * MS)
#define LONGEST_ROUND (200 * MS)
#define DUTY 180
/* A task's usage is reported when it has run for this long, and at least once a second. */
#define USAGE_STEP (10 * MS)
/* A process is reported even while it sleeps if it holds 1 / LARGE of the host's memory. */
#define LARGE 50
/* A process is stuck from the third round that finds it at the same point, or the second if they are slow. */
#define STUCK_AFTER (SHORTEST_ROUND * 3 / 2)

struct task {
	__u64 tid;
	struct activity activity;
	__u64 seen_at, progressed_at, busy_since, ran_at, reported_at;
	__u64 cpu_step, cpu_reported, delay_reported, wal_reported, images_reported, stack;
	__u32 steps_before, failures_before;
	bool counting;
	UT_hash_handle hh;
};

static struct task *tasks;
static struct activity **members;
static struct work_row *groups;
static size_t member_count, member_room;
static struct ring_buffer *wakes;
static __u64 started, before, now, large_pages;
static pthread_t thread;
static atomic_bool stopping;

static struct task *find(__u64 tid)
{
	struct task *task;

	HASH_FIND(hh, tasks, &tid, sizeof(tid), task);
	return task;
}

static struct task *task_of(struct activity *activity)
{
	return (struct task *)((char *)activity - offsetof(struct task, activity));
}

static void label_outsider(struct label *label, const char *comm, bool kernel)
{
	struct text members_of;

	json_number(text_open(&members_of), "role", kernel ? ROLE_KERNEL : ROLE_NEIGHBOUR);
	json_text(members_of.file, "name", comm);
	label_set(label, &members_of);
}

static void report_usage(struct task *task)
{
	struct activity *a = &task->activity;
	struct usage_row row = {.time = task->reported_at,
	                        .duration = now - task->reported_at,
	                        .pid = a->task.pid,
	                        .cpu_us = (a->task.cpu - task->cpu_reported) / 1000,
	                        .run_delay_us = (a->task.run_delay - task->delay_reported) / 1000,
	                        .resident = (__u64)a->task.resident_pages * getpagesize() >> 20 << 20};
	__u64 wal, images;

	if (!a->task.member)
		label_outsider(&a->who, a->task.comm, a->task.kernel);
	else if (task->seen_at == now && target->read_logged && target->read_logged(a, &wal, &images)) {
		row.wal = task->counting ? wal - task->wal_reported : 0;
		row.images = task->counting ? images - task->images_reported : 0;
		task->wal_reported = wal;
		task->images_reported = images;
		task->counting = true;
	}
	row.who = label_use(&a->who);
	task->cpu_reported = a->task.cpu;
	task->delay_reported = a->task.run_delay;
	task->reported_at = now;
	outbox_add(BLOCK_USAGE, &row);
}

static void forget(struct task *task)
{
	if (task->activity.task.cpu - task->cpu_reported >= MS)
		report_usage(task);
	HASH_DEL(tasks, task);
	if (target->forget_activity)
		target->forget_activity(&task->activity);
	label_free(&task->activity.who);
	free(task);
}

static struct task *adopt(const struct task_sample *sample)
{
	struct task *task = allocate(sizeof(*task));

	task->tid = sample->tid;
	task->reported_at = task->progressed_at = task->ran_at = before;
	/* All that a new task has done, it did during the recording. */
	task->counting = sample->born >= before;
	if (!task->counting) {
		task->activity.task = *sample;
		task->cpu_reported = sample->cpu;
		task->delay_reported = sample->run_delay;
	}
	HASH_ADD(hh, tasks, tid, sizeof(task->tid), task);
	return task;
}

static void take_sample(const struct task_sample *sample, const __u64 *stack)
{
	struct task *task = find(sample->tid);
	struct task_sample last;
	struct activity *a;

	if (task &&
	    (task->activity.task.born != sample->born || task->activity.task.member != sample->member)) {
		forget(task);
		task = NULL;
	}
	task = task ?: adopt(sample);
	a = &task->activity;
	last = a->task;
	a->task = *sample;
	a->ran = !task->seen_at || sample->switches != last.switches || sample->cpu != last.cpu;
	task->seen_at = now;
	task->cpu_step = sample->cpu - last.cpu;
	if (!sample->member)
		return;
	/* Whether it is on a CPU right now says little, since this thread has just taken one. */
	if (sample->status == STATUS_RUNNABLE && task->cpu_step > sample->run_delay - last.run_delay)
		a->task.status = STATUS_RUNNING;
	task->failures_before = last.failures;
	task->steps_before = a->steps;
	if (a->ran) {
		task->ran_at = now;
		task->stack = 0;
	}
	if (sample->depth)
		task->stack = label_use(&named_stack(stack, sample->depth)->label);
	if (member_count == member_room) {
		members = resize(members, (member_room = 2 * member_room + 64) * sizeof(*members));
		groups = resize(groups, member_room * sizeof(*groups));
	}
	members[member_count++] = a;
}

static int take_wake(void *unused, void *data, size_t size)
{
	const struct wake_event *e = data;
	struct task *sleeper = find(e->tid), *waker = find(e->waker_tid);
	struct label outsider = {};
	struct wake_row row;

	if (!sleeper || e->time < sleeper->ran_at || !e->waker_pid ||
	    (e->depth && named_stack(e->stack, e->depth)->in_interrupt))
		return 0;
	row = (struct wake_row){sleeper->ran_at, e->time - sleeper->ran_at, .pid = e->tid,
	                        .waker = e->waker_pid};
	if (waker && waker->activity.task.member) {
		row.who = label_use(&waker->activity.who);
	} else {
		label_outsider(&outsider, e->comm, e->kernel);
		row.who = label_use(&outsider);
		label_free(&outsider);
	}
	outbox_add(BLOCK_WAKE, &row);
	return 0;
}

static void report_wait(struct task *task)
{
	struct activity *a = &task->activity;
	bool asleep = a->task.status == STATUS_ASLEEP, idle = asleep && a->idle;
	struct wait_row row;

	if (a->steps != task->steps_before)
		task->progressed_at = task->busy_since = now;
	/* One that blocks others while it is idle is stuck too. */
	if (a->idle && !a->wanted)
		task->busy_since = 0;
	else if (!task->busy_since)
		task->busy_since = now;
	if (idle && !a->wanted)
		return;
	if (!idle && !a->ran && (asleep || a->task.status == STATUS_BLOCKED))
		watch_task(a->task.tid, asleep && !a->for_process && !task->stack);
	row = (struct wait_row){.time = before,
	                        .duration = now - before,
	                        .pid = a->task.tid,
	                        .who = label_use(&a->who),
	                        .status = a->task.status,
	                        .event = a->event,
	                        .stuck = task->busy_since && now - task->busy_since >= STUCK_AFTER,
	                        .stack = task->stack,
	                        .query = a->query,
	                        .blocker = a->blocker,
	                        .database = a->database,
	                        .relation = a->relation};
	outbox_add(BLOCK_WAIT, &row);
}

/* A session takes part if it has work, or had some in the last second. */
static void report_work(void)
{
	size_t count = 0, at;

	for (size_t i = 0; i < member_count; i++) {
		struct activity *a = members[i];
		struct task *task = task_of(a);

		if (!a->client || (a->idle && !a->ran && now - task->progressed_at > SECOND))
			continue;
		for (at = 0; at < count && groups[at].who != a->who.id; at++)
			;
		if (at == count)
			groups[count++] = (struct work_row){before, now - before, .who = label_use(&a->who)};
		groups[at].cpu_us += task->cpu_step / 1000;
		groups[at].steps += task->steps_before ? a->steps - task->steps_before : 0;
		groups[at].failures += a->task.failures - MIN(task->failures_before, a->task.failures);
		groups[at].sessions++;
	}
	for (at = 0; at < count; at++)
		outbox_add(BLOCK_WORK, &groups[at]);
	outbox_add(BLOCK_WORK, &(struct work_row){.time = before, .duration = now - before});
}

static bool usage_is_due(struct task *task)
{
	const struct task_sample *sample = &task->activity.task;
	__u64 cpu = sample->cpu - task->cpu_reported;
	bool second_over = now - task->reported_at >= SECOND;

	if (cpu >= USAGE_STEP || (sample->member && before == started))
		return true;
	if (sample->resident_pages >= large_pages)
		return second_over;
	/* A row should not claim time in which the task did nothing, and a host has many that do very little.
	 */
	if (!cpu || (second_over && cpu < MS && !sample->member)) {
		task->reported_at = now;
		task->cpu_reported = sample->cpu;
		task->delay_reported = sample->run_delay;
		return false;
	}
	return second_over;
}

static void sample_round(void)
{
	struct task *task, *next;

	ring_buffer__consume(wakes);
	before = now;
	now = now_ns();
	member_count = 0;
	if (!for_each_task(take_sample))
		return;
	if (target->read_activity(members, member_count)) {
		for (size_t i = 0; i < member_count; i++)
			report_wait(task_of(members[i]));
		report_work();
	}
	HASH_ITER(hh, tasks, task, next)
	{
		if (task->seen_at != now)
			forget(task);
		else if (usage_is_due(task))
			report_usage(task);
	}
	outbox_send();
}

static void *sample(void *unused)
{
	__u64 cpus = sysconf(_SC_NPROCESSORS_ONLN), used = 0, cost = 0, used_before, pause;
	unsigned seed = started;

	pthread_setname_np(pthread_self(), "sampler");
	while (!stopping) {
		sample_round();
		used_before = used;
		used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		cost = (7 * cost + used - used_before) / 8;
		/* A round is cheap when nothing has run, so a stall is sampled closely from its start. */
		pause = MIN(MAX(MIN(cost, used - used_before) * DUTY / cpus, SHORTEST_ROUND), LONGEST_ROUND);
		/* Uneven, or it would keep in step with whatever has a period, such as a CPU quota. */
		usleep(pause * (80 + rand_r(&seed) % 41) / 100 / 1000);
	}
	return NULL;
}

void sampler_open(const char *lacking)
{
	large_pages = sysconf(_SC_PHYS_PAGES) / LARGE;
	if (!iterators_open())
		probe_missing(TASK_ITERATOR);
	else if (lacking)
		probe_missing(lacking);
	else if (!(wakes = ring_buffer__new(wakes_ring_fd(), take_wake, NULL, NULL)))
		fail("free some memory and record again", "cannot map the kernel's ring buffer: %m");
}

void sampler_start(__u64 began)
{
	started = now = began;
	if (wakes && pthread_create(&thread, NULL, sample, NULL))
		fail("free some memory and record again", "cannot start the thread that samples waits");
}

void sampler_stop(void)
{
	__u64 deadline = clock_ns(CLOCK_REALTIME) + 2 * LONGEST_ROUND;

	stopping = true;
	if (wakes)
		pthread_timedjoin_np(thread, NULL, &(struct timespec){deadline / SECOND, deadline % SECOND});
}
