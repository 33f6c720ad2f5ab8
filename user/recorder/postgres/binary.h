/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The server's executable: its exported symbols, USDT notes and version. Its owner may have
 * written anything into it, so it is only read, with every offset checked.
 */
#pragma once

#include <libelf.h>

#include "util.h"

struct binary {
	int fd;
	Elf *elf;
	char path[32];    /* opens this very file, even after an upgrade has replaced it */
	char version[32]; /* empty if not found */
	__u64 code_start;
};

/* Takes over the descriptor. False unless it is a 64-bit ELF file with a sane number of sections. */
bool binary_open(struct binary *binary, int fd);
void binary_close(struct binary *binary);

/* The file offset at which to probe a function, or 0. */
__u64 function_offset(const struct binary *binary, const char *name);
/* A variable's distance from the start of the code, or 0. */
__s64 variable_distance(const struct binary *binary, const char *name);
/* Stores the file offsets of a USDT probe's sites, at most `room`, and returns how many. */
size_t probe_offsets(const struct binary *binary, const char *name, __u64 *offsets, size_t room);
