// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/sessions.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "hash.h"
#include "postgres/locks.h"
#include "postgres/server.h"
#include "process.h"
#include "target.h"

#define NAMEDATALEN 64
#define BATCH 128
/* The classes of wait events, in their top byte. */
enum {
	LWLOCK = 1,
	LOCK = 3,
	BUFFER_PIN = 4,
	ACTIVITY = 5,
	CLIENT = 6,
	IPC = 8
};
#define CLIENT_READ (CLIENT << 24)

/* Places in PGPROC, Port and PgBackendStatus, from the headers of each major version. */
#define WAIT_LOCK_AT(major) ((major) == 13 ? 96 : 112)
#define WAIT_EVENT_AT_IN_13 684
#define DATABASE_NAME_AT(major) ((major) <= 16 ? 328 : (major) == 17 ? 320 : 384)
#define QUERY_ID_AT 424
#define MAX_PGPROC 1024
#define NEWEST_KNOWN 18

struct build {
	int postmaster, major;
	__s64 proc, event, entry, port, application, sender, wal_usage; /* distances of variables */
};

struct session {
	__u64 proc, event, entry; /* addresses in shared memory */
	struct {
		__u64 lock, proclock;
		int mode;
	} awaited;
	__u64 named_at;
	bool sender, may_be_renamed;
	enum role role;
	struct activity *activity;
	UT_hash_handle hh;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct build published, build;
static struct session *by_proc;

void sessions_follow(void)
{
	static struct build known;
	static __u64 born_ns;
	const struct binary *binary = &server.binary;

	if (binary->elf && (server.postmaster != known.postmaster || server.born_ns != born_ns))
		known = (struct build){.postmaster = server.postmaster,
		                       .major = server.major,
		                       .proc = variable_distance(binary, "MyProc"),
		                       .event = variable_distance(binary, "my_wait_event_info"),
		                       .entry = variable_distance(binary, "MyBEEntry"),
		                       .port = variable_distance(binary, "MyProcPort"),
		                       .application = variable_distance(binary, "application_name"),
		                       .sender = variable_distance(binary, "am_walsender"),
		                       .wal_usage = variable_distance(binary, "pgWalUsage")};
	born_ns = server.born_ns;
	pthread_mutex_lock(&mutex);
	published = server.up ? known : (struct build){};
	pthread_mutex_unlock(&mutex);
}

bool can_read_activity(void)
{
	char byte;

	return !server.up || read_memory(server.postmaster, stat_field(server.postmaster, 26), &byte, 1);
}

static bool read_own(const struct activity *a, __s64 distance, void *to, size_t size)
{
	return distance && read_memory(a->task.local_pid, a->task.code_start + distance, to, size);
}

/* The value of a variable that is a pointer, or 0. */
static __u64 pointer(const struct activity *a, __s64 distance)
{
	__u64 value;

	return read_own(a, distance, &value, sizeof(value)) ? value : 0;
}

/* Null if it is empty. What could be read is kept, since a short name may end just before a hole. */
static const char *read_name(const struct activity *a, __u64 address, char name[static NAMEDATALEN])
{
	read_memory(a->task.local_pid, address, memset(name, 0, NAMEDATALEN), NAMEDATALEN - 1);
	return *name ? name : NULL;
}

static void name_session(struct session *s, __u64 now)
{
	struct activity *a = s->activity;
	__u64 port = pointer(a, build.port), names[2] = {};
	char name[NAMEDATALEN], title[128];
	struct text members;
	FILE *out = text_open(&members);

	/* A process has set its title by the time that it has a place in shared memory. */
	if (!s->role || s->role == ROLE_AUXILIARY)
		s->role = read_text(title, sizeof(title), "/proc/%d/cmdline", a->task.local_pid)
		                  ? role_of_title(title)
		                  : ROLE_UNKNOWN;
	if (port) {
		read_own(a, build.sender, &s->sender, 1);
		if (build.major <= NEWEST_KNOWN)
			read_memory(a->task.local_pid, port + DATABASE_NAME_AT(build.major), names,
			            sizeof(names));
	}
	a->client = port && !s->sender && s->proc;
	json_number(out, "role", port ? ROLE_BACKEND : s->role);
	json_flag(out, "client", a->client);
	json_flag(out, "sender", s->sender);
	json_text(out, "name", read_name(a, pointer(a, build.application), name));
	json_text(out, "user", read_name(a, names[1], name));
	json_text(out, "database", read_name(a, names[0], name));
	label_set(&a->who, &members);
	s->named_at = now;
	s->may_be_renamed = false;
}

static void locate(struct session *s)
{
	struct activity *a = s->activity;
	struct session *stale;
	__u64 proc, event;

	s->entry = pointer(a, build.entry);
	if (s->proc || !(proc = pointer(a, build.proc)))
		return;
	event = build.major == 13 ? proc + WAIT_EVENT_AT_IN_13 : pointer(a, build.event);
	if (event - proc >= MAX_PGPROC)
		return;
	HASH_FIND(hh, by_proc, &proc, sizeof(proc), stale);
	if (stale) {
		HASH_DEL(by_proc, stale);
		stale->proc = stale->entry = 0;
	}
	s->proc = proc;
	s->event = event;
	HASH_ADD(hh, by_proc, proc, sizeof(s->proc), s);
}

/* Shared memory is at the same address in every process, so one call serves many sessions. */
static void read_shared(struct session **batch, size_t count)
{
	static struct {
		char proc[MAX_PGPROC + sizeof(__u32)], entry[QUERY_ID_AT + sizeof(__s64)];
	} copies[BATCH];
	struct iovec ours[2 * BATCH], theirs[2 * BATCH];
	size_t parts = 0;
	ssize_t left;

	for (size_t i = 0; i < count; i++) {
		struct session *s = batch[i];

		ours[parts] = (struct iovec){copies[i].proc, s->event - s->proc + sizeof(__u32)};
		theirs[parts] = (struct iovec){(void *)s->proc, ours[parts].iov_len};
		parts++;
		ours[parts] = (struct iovec){copies[i].entry, s->entry ? sizeof(copies[i].entry) : 0};
		theirs[parts] = (struct iovec){(void *)s->entry, ours[parts].iov_len};
		parts++;
	}
	left = count ? process_vm_readv(build.postmaster, ours, parts, theirs, parts, 0) : 0;
	for (size_t i = 0; i < count; i++) {
		struct session *s = batch[i];
		struct activity *a = s->activity;
		int class;

		if ((left -= ours[2 * i].iov_len + ours[2 * i + 1].iov_len) < 0)
			break;
		memcpy(&a->event, copies[i].proc + (s->event - s->proc), sizeof(a->event));
		memcpy(&s->awaited, copies[i].proc + WAIT_LOCK_AT(build.major), sizeof(s->awaited));
		/* st_changecount, which rises by about ten for each statement. */
		if (s->entry)
			memcpy(&a->steps, copies[i].entry, sizeof(a->steps));
		if (s->entry && build.major > 13 && build.major <= NEWEST_KNOWN)
			memcpy(&a->query, copies[i].entry + QUERY_ID_AT, sizeof(a->query));
		class = a->event >> 24;
		a->idle = class == ACTIVITY || a->event == CLIENT_READ;
		a->for_process = class == LWLOCK || class == LOCK || class == BUFFER_PIN || class == IPC;
	}
}

static struct session *session_at(struct activity **all, size_t i)
{
	return all[i]->own;
}

static bool awaits_lock(const struct session *s)
{
	return s->activity->event >> 24 == LOCK && s->awaited.lock;
}

/* With no holder in its way, a session waits because a stronger request is ahead of it in the queue. */
static struct session *queued_ahead(const struct session *waiter, struct activity **all, size_t count)
{
	struct session *found = NULL;

	for (size_t i = 0; i < count; i++) {
		struct session *s = session_at(all, i);

		if (awaits_lock(s) && s->awaited.lock == waiter->awaited.lock &&
		    s->awaited.mode > (found ?: waiter)->awaited.mode &&
		    modes_conflict(waiter->awaited.mode, s->awaited.mode))
			found = s;
	}
	return found;
}

/* Those who want the same lock in the same mode get the same answer. */
static void find_blockers(struct activity **all, size_t count)
{
	struct session *answered[256] = {}, *blocker;
	struct lock_holder holder;

	for (size_t i = 0; i < count; i++) {
		struct session *s = session_at(all, i);
		struct session **like =
		        &answered[hash_number(s->awaited.lock + s->awaited.mode) % COUNT(answered)];
		struct activity *a = all[i];

		if (!awaits_lock(s))
			continue;
		if (*like && (*like)->awaited.lock == s->awaited.lock &&
		    (*like)->awaited.mode == s->awaited.mode && (*like)->activity->blocker != a->task.pid) {
			a->blocker = (*like)->activity->blocker;
			a->database = (*like)->activity->database;
			a->relation = (*like)->activity->relation;
			continue;
		}
		*like = s;
		holder = find_lock_holder(build.postmaster, s->awaited.lock, s->awaited.mode, s->proc);
		a->database = holder.database;
		a->relation = holder.relation;
		HASH_FIND(hh, by_proc, &holder.proc, sizeof(holder.proc), blocker);
		if (blocker || (!holder.proc && (blocker = queued_ahead(s, all, count)))) {
			a->blocker = blocker->activity->task.pid;
			blocker->activity->wanted = true;
		}
	}
}

bool read_activity(struct activity **all, size_t count, __u64 now)
{
	struct session *batch[BATCH];
	bool awaiting_others = false;
	size_t filled = 0;

	pthread_mutex_lock(&mutex);
	build = published;
	pthread_mutex_unlock(&mutex);
	if (!build.postmaster)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct activity *a = all[i];
		struct session *s = a->own;

		if (!s) {
			s = a->own = allocate(sizeof(*s));
			s->activity = a;
			a->idle = a->ran = true;
		}
		a->wanted = false;
		a->blocker = a->database = a->relation = 0;
		if (!a->ran)
			continue;
		s->may_be_renamed = true;
		if (!s->proc || !s->entry || !a->steps) {
			locate(s);
			s->named_at = s->proc || !a->who.id ? 0 : s->named_at;
		}
		if (s->proc)
			batch[filled++] = s;
		if (filled == BATCH) {
			read_shared(batch, filled);
			filled = 0;
		}
	}
	read_shared(batch, filled);
	if (build.major <= NEWEST_KNOWN)
		find_blockers(all, count);
	for (size_t i = 0; i < count; i++)
		awaiting_others |= all[i]->client && all[i]->event >> 24 == IPC;
	for (size_t i = 0; i < count; i++) {
		struct session *s = session_at(all, i);

		/* application_name can change at any time. An idle blocker's is worth having at once. */
		if (s->may_be_renamed && (now - s->named_at >= SECOND || (all[i]->wanted && !all[i]->ran)))
			name_session(s, now);
		all[i]->wanted |= s->sender && awaiting_others;
	}
	return true;
}

bool read_logged(const struct activity *a, __u64 *bytes, __u64 *pages)
{
	struct {
		__u64 records, images, bytes;
	} usage;

	if (!read_own(a, build.wal_usage, &usage, sizeof(usage)))
		return false;
	*bytes = usage.bytes;
	*pages = usage.images;
	return true;
}

void forget_activity(struct activity *a)
{
	struct session *s = a->own;

	if (s && s->proc)
		HASH_DEL(by_proc, s);
	free(s);
}
