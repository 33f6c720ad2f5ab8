// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "drain.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "join.h"
#include "maps.h"
#include "names.h"
#include "outbox.h"
#include "probes.h"
#include "status.h"
#include "tables.h"
#include "target.h"

#define POLL_MS 100
/* Under a flood, blocks must still be closed on time. */
#define EVENTS_A_ROUND 100000
#define CLOSE_EVERY (SECOND - POLL_MS * MS)
#define PENDING_AFTER (100 * MS)

static struct ring_buffer *events, *outline;
static int waker, budget;
static pthread_t thread;
static atomic_bool repeating;
static _Atomic __u64 end, missed_since[EV_KINDS];
static __u64 losses_seen[EV_KINDS], losses_checked, requests_trusted_from;

/* A task is announced before its first event, but in the other ring. */
static __u8 role(__u32 tid)
{
	int found = role_of(tid);

	if (found < 0) {
		ring_buffer__consume(outline);
		found = role_of(tid);
	}
	return found < 0 ? ROLE_UNKNOWN : found;
}

static int on_outline(void *unused, void *data, size_t size)
{
	const struct stats_event *stats = data;
	const struct mark_event *mark = data;

	switch (*(__u8 *)data) {
	case EV_MARK:
		if (target->take_mark)
			target->take_mark(mark);
		add_row(BLOCK_MARK, mark, mark->time, mark->time);
		break;
	case EV_STATS:
		add_row(BLOCK_STATS, stats, stats->time, stats->time);
		break;
	case EV_FILE:
		name_file(data, size);
		break;
	case EV_TASK:
		name_task(data);
		break;
	}
	return 0;
}

static void store_call(enum block_kind kind, struct call_event call)
{
	call.role = role(call.tid);
	if (kind == BLOCK_CALL && target->take_call)
		target->take_call(&call);
	add_row(kind, &call, call.time, call.time + call.duration);
}

static void store_sum(struct call_event *sum)
{
	store_call(BLOCK_CALL, *sum);
}

static void store_span(struct span_event span)
{
	span.role = role(span.tid);
	add_row(BLOCK_SPAN, &span, span.time, span.time + span.duration);
}

static int on_event(void *unused, void *data, size_t size)
{
	switch (*(__u8 *)data) {
	case EV_CALL:
		store_call(BLOCK_CALL, *(struct call_event *)data);
		break;
	case EV_PENDING:
		store_call(BLOCK_PENDING, *(struct call_event *)data);
		break;
	case EV_SPAN:
		store_span(*(struct span_event *)data);
		break;
	case EV_BIO:
		join_bio(data, role(((struct bio_event *)data)->tid));
		break;
	case EV_MERGE:
		join_merge(data);
		break;
	case EV_SPLIT:
		join_split(data);
		break;
	case EV_REQUEST:
		join_request(data);
		break;
	}
	return --budget > 0 ? 0 : -1;
}

static void note_losses(void)
{
	__u64 before = now_ns();

	for (int kind = 0; kind < EV_KINDS; kind++) {
		__u64 count = kernel_losses(kind), since = atomic_exchange(&missed_since[kind], 0);

		if (since)
			add_loss(kind, 1, since, before);
		if (count == losses_seen[kind])
			continue;
		/* Skipped programs are counted only once a second. */
		add_loss(kind, count - losses_seen[kind], losses_checked - (kind == EV_SKIPPED ? SECOND : 0),
		         now_ns());
		losses_seen[kind] = count;
		if (kind == EV_REQUEST)
			requests_trusted_from = now_ns();
	}
	losses_checked = before;
}

static void note_running_call(struct call_event call, __u64 now, __u64 older_than)
{
	if (call.time + older_than > now)
		return;
	call.duration = now - call.time;
	keep_names(call.tid, call.file);
	store_call(BLOCK_PENDING, call);
}

static void note_running_calls(__u64 now, __u64 older_than)
{
	struct async_walk walk = {};
	struct call_event call;

	for (int slot = 0; slot < CALL_SLOTS; slot++)
		if (running_call(slot, &call))
			note_running_call(call, now, older_than);
	while (next_uring_call(&walk, &call))
		note_running_call(call, now, older_than);
}

static void consume(void)
{
	ring_buffer__consume(outline);
	budget = EVENTS_A_ROUND;
	ring_buffer__consume(events);
	take_sums(end ? end + SECOND : now_ns() - POLL_MS * MS, store_sum);
	outbox_store(end ?: ~0ull);
	note_losses();
}

static void note_open_request(struct request_event *request)
{
	if (request->time > end || request->op == OP_OTHER)
		return;
	if (!(request->flags & IOFLAG_END_UNSEEN)) {
		request->duration = end - request->time;
		request->flags |= IOFLAG_OPEN;
	}
	join_request(request);
}

static void *drain(void *unused)
{
	__u64 closed = now_ns();
	struct epoll_event woken;

	for (budget = 1; !end; consume()) {
		if (atomic_exchange(&repeating, false)) {
			repeat_names();
			/* Only now, or what is announced at once would count for the interval before. */
			__atomic_add_fetch(&scope->epoch, 1, __ATOMIC_RELEASE);
		}
		if (now_ns() - closed >= CLOSE_EVERY) {
			closed = now_ns();
			note_running_calls(closed, PENDING_AFTER);
			close_names();
			close_tables();
		}
		if (budget > 0) {
			allow_wakeup();
			epoll_wait(waker, &woken, 1, POLL_MS);
		}
	}
	do
		consume();
	while (budget <= 0);
	for_each_in_flight(note_open_request);
	join_finish(requests_trusted_from, end);
	note_running_calls(end, 0);
	close_names();
	close_tables();
	close_tables(); /* the losses of the first */
	return NULL;
}

static struct ring_buffer *open_ring(int fd, ring_buffer_sample_fn handle)
{
	struct ring_buffer *ring = ring_buffer__new(fd, handle, NULL, NULL);

	if (!ring || epoll_ctl(waker, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET, {}}))
		fail("try a smaller --ring-size", "cannot map the kernel's ring buffer: %m");
	return ring;
}

void drain_open(void)
{
	waker = epoll_create1(EPOLL_CLOEXEC);
	events = open_ring(events_ring_fd(), on_event);
	outline = open_ring(outline_ring_fd(), on_outline);
}

void drain_start(__u64 began)
{
	losses_checked = began;
	if (pthread_create(&thread, NULL, drain, NULL))
		fail("free some memory and record again", "cannot start the thread that reads events");
}

void drain_repeat_names(void)
{
	repeating = true;
}

void drain_missed(enum event_kind kind, __u64 since)
{
	missed_since[kind] = since;
}

void drain_finish(__u64 time)
{
	end = time;
	pthread_join(thread, NULL);
	ring_buffer__free(events);
	ring_buffer__free(outline);
	close(waker);
}
