// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "writer.h"

#define MAX_LINE (1 << 20)
#define BLOCK_BYTES (256 << 10)

static char input[MAX_LINE + 1], reason[32];
static size_t used;
static bool overlong;

static struct text notes;
static __u32 note_count;
static __u64 first, last;

void close_notes(void)
{
	if (!note_count)
		return;
	text_close(&notes);
	writer_put(BLOCK_NOTE, notes.bytes, notes.size, note_count, first, last);
	note_count = 0;
}

static void obey(const char *line)
{
	if (!strncmp(line, "note ", 5)) {
		last = now_ns();
		if (!note_count++) {
			text_open(&notes);
			first = last;
		}
		fprintf(notes.file, "%llu %s\n", last, line + 5);
		if (ftell(notes.file) > BLOCK_BYTES)
			close_notes();
	} else if (!strncmp(line, "min-free ", 9)) {
		writer_keep_free(strtoull(line + 9, NULL, 10));
	} else if (!strncmp(line, "stop ", 5) && !*reason) {
		sscanf(line + 5, "%31[a-z-]", reason);
	}
}

bool control_read(void)
{
	ssize_t got = read(STDIN_FILENO, input + used, MAX_LINE - used);
	char *line = input, *end;

	if (got <= 0)
		return got < 0 && (errno == EINTR || errno == EAGAIN);
	used += got;
	for (; (end = memchr(line, '\n', input + used - line)); line = end + 1) {
		*end = 0;
		if (!overlong)
			obey(line);
		overlong = false;
	}
	used -= line - input;
	memmove(input, line, used);
	if (used == MAX_LINE) {
		overlong = true;
		used = 0;
	}
	return true;
}

const char *control_stop_reason(void)
{
	return *reason ? reason : NULL;
}
