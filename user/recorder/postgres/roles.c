// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <string.h>

#include "postgres/server.h"

/*
 * A backend's title starts with its user's name, which could be any of these. It goes on with a
 * database and a host, so a name counts only alone or before words that the server itself puts there.
 */
static const struct {
	const char *name, *then[5];
	enum role role;
} titles[] = {
        {"checkpointer", {"performing "}, ROLE_CHECKPOINTER},
        {"background writer", {}, ROLE_BGWRITER},
        {"walwriter", {}, ROLE_WALWRITER},
        {"startup", {"recovering ", "waiting for ", "performing "}, ROLE_STARTUP},
        {"walreceiver", {"streaming ", "restarting ", "idle", "waiting "}, ROLE_WALRECEIVER},
        {"autovacuum worker", {""}, ROLE_AUTOVACUUM},
        {"autovacuum launcher", {}, ROLE_AUTOVACUUM},
        {"archiver", {"last was ", "archiving ", "failed on "}, ROLE_AUXILIARY},
        {"logger", {}, ROLE_AUXILIARY},
        {"stats collector", {}, ROLE_AUXILIARY},
        {"walsummarizer", {}, ROLE_AUXILIARY},
        {"io worker", {""}, ROLE_AUXILIARY},
        {"logical replication launcher", {}, ROLE_AUXILIARY},
};

static const char *after(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) ? NULL : text + strlen(start);
}

static enum role role_named(const char *text)
{
	for (size_t i = 0; i < COUNT(titles); i++) {
		const char *rest = after(text, titles[i].name);

		if (!rest || (*rest && *rest != ' '))
			continue;
		rest += strspn(rest, " ");
		if (!*rest)
			return titles[i].role;
		for (const char *const *then = titles[i].then; *then; then++)
			if (after(rest, *then))
				return titles[i].role;
	}
	return ROLE_UNKNOWN;
}

enum role role_of_title(const char *title)
{
	enum role role = ROLE_UNKNOWN;

	if (!*title)
		return ROLE_UNKNOWN;
	if (!after(title, "postgres: "))
		return ROLE_AUXILIARY; /* the postmaster */
	/* cluster_name may come first, and may hold anything. */
	for (const char *at = title; !role && (at = strstr(at, ": "));)
		role = role_named(at += 2);
	return role ?: ROLE_BACKEND;
}

enum role role_of_member(const char *comm, const char *title)
{
	if (server.replayed)
		return after(comm, "replaying-ckpt") ? ROLE_CHECKPOINTER : ROLE_BACKEND;
	return role_of_title(title);
}
