// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/sessions.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hash.h"
#include "postgres/locks.h"
#include "postgres/server.h"
#include "process.h"

#define NAMEDATALEN 64
/* The classes of wait events, in their top byte. */
enum {
	LWLOCK = 1,
	LOCK = 3,
	BUFFER = 4,
	ACTIVITY = 5,
	CLIENT = 6,
	IPC = 8
};
#define CLIENT_READ (CLIENT << 24)

/* Places in PGPROC, Port and PgBackendStatus, from the headers of each major version. */
#define WAIT_LOCK_AT(major) ((major) == 13 ? 96 : (major) <= 18 ? 112 : 424)
#define WORDS_TO_WAIT_MODE(major) ((major) <= 18 ? 2 : 4)
#define WAIT_EVENT_AT_IN_13 684
#define DATABASE_NAME_AT(major) ((major) <= 16 ? 328 : (major) == 17 ? 320 : 384)
#define OWNER_AT 4
#define APPLICATION_AT 240
#define QUERY_ID_AT 424
#define MAX_PGPROC 1024
#define NO_PROCESS 1

struct build {
	int postmaster, major;
	__s64 proc, event, entry, port, sender, wal_usage; /* distances of variables */
};

struct session {
	__u64 proc, event, entry, application; /* addresses in shared memory */
	union {
		__u64 lock;
		__u64 words[5]; /* of PGPROC, from waitLock to waitLockMode */
	} awaited;
	char name[NAMEDATALEN], named[NAMEDATALEN]; /* its application's, now and in its label */
	bool sender, settled;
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
		                       .sender = variable_distance(binary, "am_walsender"),
		                       .wal_usage = variable_distance(binary, "pgWalUsage")};
	born_ns = server.born_ns;
	pthread_mutex_lock(&mutex);
	published = server.up && layouts_known() ? known : (struct build){};
	pthread_mutex_unlock(&mutex);
}

const char *activity_lacks(void)
{
	char byte;

	if (!layouts_known())
		return "server-layouts";
	if (server.up && !read_memory(server.postmaster, stat_field(server.postmaster, 26), &byte, 1))
		return "process-memory";
	return NULL;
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

static void name_session(struct session *s)
{
	struct activity *a = s->activity;
	__u64 port = pointer(a, build.port);
	struct {
		__u64 database, user, options[2], application;
	} names = {};
	char name[NAMEDATALEN], title[128];
	struct text members;
	FILE *out = text_open(&members);

	if (!port)
		read_text(title, sizeof(title), "/proc/%d/cmdline", a->task.local_pid);
	else
		read_own(a, build.sender, &s->sender, 1);
	if (port)
		read_memory(a->task.local_pid, port + DATABASE_NAME_AT(build.major), &names, sizeof(names));
	a->client = port && !s->sender && s->proc;
	json_number(out, "role", port ? ROLE_BACKEND : role_of_title(title));
	json_flag(out, "client", a->client);
	json_flag(out, "sender", s->sender);
	/* A session that waits while it connects has not published its name yet, but has asked for one. */
	json_text(out, "name", *s->name ? s->name : read_name(a, names.application, name));
	json_text(out, "user", read_name(a, names.user, name));
	json_text(out, "database", read_name(a, names.database, name));
	label_set(&a->who, &members);
	strcpy(s->named, s->name);
	/* A process has its title, its port and its names by the time that it has these. */
	s->settled = s->proc && s->entry;
}

static void locate(struct session *s)
{
	struct activity *a = s->activity;
	struct session *stale;
	__u64 entry = pointer(a, build.entry), proc, event;
	int owner = 0;

	/* Until a new session has put its pid there, its entry holds what an earlier one left. */
	if (entry)
		read_memory(a->task.local_pid, entry + OWNER_AT, &owner, sizeof(owner));
	if ((s->entry = owner ? entry : 0))
		read_memory(a->task.local_pid, s->entry + APPLICATION_AT, &s->application,
		            sizeof(s->application));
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

/* Shared memory is at the same address in every process, so all of this is read from the postmaster. */
static void ask_about(struct session *s, struct reads *reads)
{
	struct activity *a = s->activity;

	add_read(reads, s->event, &a->event, sizeof(a->event));
	/* st_changecount, which rises by about ten for each statement. */
	add_read(reads, s->entry, &a->steps, sizeof(a->steps));
	add_read(reads, s->proc + WAIT_LOCK_AT(build.major), &s->awaited, sizeof(s->awaited));
	if (s->entry && build.major > 13)
		add_read(reads, s->entry + QUERY_ID_AT, &a->query, sizeof(a->query));
	add_read(reads, s->application, s->name, NAMEDATALEN - 1);
}

static void classify(struct activity *a)
{
	int class = a->event >> 24;

	a->idle = class == ACTIVITY || a->event == CLIENT_READ;
	a->for_process = class == LWLOCK || class == LOCK || class == BUFFER || class == IPC;
}

static struct session *session_at(struct activity **all, size_t i)
{
	return all[i]->own;
}

static bool awaits_lock(const struct session *s)
{
	return s->activity->event >> 24 == LOCK && s->awaited.lock;
}

static int awaited_mode(const struct session *s)
{
	return (int)s->awaited.words[WORDS_TO_WAIT_MODE(build.major)];
}

/* With no holder in its way, a session waits because a stronger request is ahead of it in the queue. */
static struct session *queued_ahead(const struct session *waiter, struct activity **all, size_t count)
{
	struct session *found = NULL;

	for (size_t i = 0; i < count; i++) {
		struct session *s = session_at(all, i);

		if (awaits_lock(s) && s->awaited.lock == waiter->awaited.lock &&
		    awaited_mode(s) > awaited_mode(found ?: waiter) &&
		    modes_conflict(awaited_mode(waiter), awaited_mode(s)))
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
		        &answered[hash_number(s->awaited.lock + awaited_mode(s)) % COUNT(answered)];
		struct activity *a = all[i];

		if (!awaits_lock(s))
			continue;
		if (*like && (*like)->awaited.lock == s->awaited.lock &&
		    awaited_mode(*like) == awaited_mode(s) && (*like)->activity->blocker != a->task.pid) {
			a->blocker = (*like)->activity->blocker;
			a->database = (*like)->activity->database;
			a->relation = (*like)->activity->relation;
			continue;
		}
		*like = s;
		holder = find_lock_holder(build.postmaster, s->awaited.lock, awaited_mode(s), s->proc);
		a->database = holder.database;
		a->relation = holder.relation;
		HASH_FIND(hh, by_proc, &holder.proc, sizeof(holder.proc), blocker);
		/* A prepared transaction holds its locks with no process. */
		a->blocker = holder.proc ? NO_PROCESS : 0;
		if (blocker || (!holder.proc && (blocker = queued_ahead(s, all, count)))) {
			a->blocker = blocker->activity->task.pid;
			blocker->activity->wanted = true;
		}
	}
}

bool read_activity(struct activity **all, size_t count)
{
	static struct reads reads;
	bool awaiting_others = false;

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
		if (a->ran && !s->settled)
			locate(s);
		if (a->ran && s->proc)
			ask_about(s, &reads);
	}
	make_reads(&reads, build.postmaster);
	for (size_t i = 0; i < count; i++) {
		struct session *s = session_at(all, i);

		if (all[i]->ran && s->proc)
			classify(all[i]);
		awaiting_others |= all[i]->client && all[i]->event >> 24 == IPC;
	}
	find_blockers(all, count);
	for (size_t i = 0; i < count; i++) {
		struct session *s = session_at(all, i);

		/* application_name can change at any time. */
		if (all[i]->ran && (!s->settled || strcmp(s->name, s->named)))
			name_session(s);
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
