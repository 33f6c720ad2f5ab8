// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/progress.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct progress now = {.flags = -1, .written = -1, .to_write = -1};
static bool wrote;
static __u16 sequence;

void progress_found(enum mark phase, bool restartpoint, __u64 phase_began, __u32 tid)
{
	pthread_mutex_lock(&lock);
	now.phase = phase;
	now.restartpoint = restartpoint;
	now.phase_began = phase_began;
	now.tid = tid;
	pthread_mutex_unlock(&lock);
}

void progress_mark(const struct mark_event *mark)
{
	pthread_mutex_lock(&lock);
	/* After a gap, the start that was seen may be another checkpoint's. */
	if (mark->what <= MARK_END) {
		now.start_seen &= mark->sequence == (__u16)(sequence + 1);
		sequence = mark->sequence;
	}
	if (mark->what == MARK_START) {
		now = (struct progress){.start_seen = true,
		                        .restartpoint = mark->b,
		                        .flags = mark->a,
		                        .written = -1,
		                        .to_write = -1,
		                        .whole = now.whole};
		wrote = false;
	}
	if (mark->what == MARK_WRITE) {
		now.written = 0;
		wrote = true;
	}
	if (mark->what == MARK_LISTED)
		now.to_write = mark->a;
	if (mark->what <= MARK_CLEANUP) {
		now.phase = mark->what;
		now.phase_began = mark->time;
		now.tid = mark->tid;
	}
	if (mark->what == MARK_END)
		now = (struct progress){.flags = -1,
		                        .written = -1,
		                        .to_write = -1,
		                        .whole = now.whole + (now.start_seen && wrote && mark->a)};
	pthread_mutex_unlock(&lock);
}

void progress_call(const struct call_event *call)
{
	if (call->role != ROLE_CHECKPOINTER || call->buffer < 0)
		return;
	pthread_mutex_lock(&lock);
	if (now.written >= 0)
		now.written++;
	pthread_mutex_unlock(&lock);
}

struct progress progress_now(void)
{
	struct progress copy;

	pthread_mutex_lock(&lock);
	copy = now;
	pthread_mutex_unlock(&lock);
	return copy;
}

const char *phase_name(enum mark phase)
{
	static const char *const names[] = {NULL, "prepare", "write", "sync", "cleanup"};

	return phase < COUNT(names) ? names[phase] : NULL;
}
