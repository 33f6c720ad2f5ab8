/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The cluster's processes, and what can be read from the checkpointer without stopping it. */
#pragma once

#include <limits.h>

#include "events.h"
#include "postgres/binary.h"

/* user/ckpttrace/postgres/versions.py has the same number. */
#define NEWEST_KNOWN 19

struct server {
	int postmaster;
	bool replayed;       /* the writers of `ckpttrace replay` stand in for it */
	bool up;             /* its checkpointer or its startup process is running */
	char path[PATH_MAX]; /* of the data directory, under the server's own "/" */
	char comm[16];
	int major;
	__u32 block_size; /* 0 if unknown */
	struct binary binary;
	int checkpointer; /* 0 while there is none */
	int memory;
	__u64 code_start;
	__u64 born_ns; /* the checkpointer's, on CLOCK_BOOTTIME */
};

extern struct server server;

/* Fails unless this is a PostgreSQL server's process, or the server is `replayed`. */
void server_open(int postmaster, bool replayed);
enum role role_of_title(const char *title);
enum role role_of_member(const char *comm, const char *title);

enum server_change {
	STARTED = 1, /* since the last look */
	NEW_CHECKPOINTER = 2,
	NEW_BINARY = 4,
};
/* Looks for the checkpointer if the known one has gone. Returns what has changed. */
enum server_change server_follow(void);
void for_each_server_process(void (*visit)(int pid, const char *title));

/* Whether its structures and variables are known. Those of a later version are not read. */
bool layouts_known(void);
bool read_variable(const char *name, void *to, size_t size);
/* The mark that opened the running checkpoint's phase, and when; 0 if none is running. */
enum mark running_phase(__u64 *began);
/* Nanoseconds until the next timed checkpoint, or -1. */
long long next_due_ns(void);
/* Whether a running checkpoint would be a restartpoint. */
bool in_restartpoint(void);
/* Whether this checkpointer has begun any. */
bool has_checkpointed(void);
