// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FORMAT_PATH(path, format)                                                                            \
	do {                                                                                                 \
		va_list arguments;                                                                           \
		va_start(arguments, format);                                                                 \
		vsnprintf(path, sizeof(path), format, arguments);                                            \
		va_end(arguments);                                                                           \
	} while (0)

__u64 clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static void *needed(void *memory)
{
	/* A status line would need memory too. */
	if (!memory) {
		fputs("ckpttrace-recorder: out of memory\nhint: free some memory and record again\n", stderr);
		_exit(1);
	}
	return memory;
}

void *allocate(size_t size)
{
	return needed(calloc(1, size ?: 1));
}

void *resize(void *memory, size_t size)
{
	return needed(realloc(memory, size ?: 1));
}

bool read_text(char *to, size_t size, const char *path_format, ...)
{
	char path[PATH_MAX];
	size_t used = 0;
	ssize_t got = 0;
	int fd;

	FORMAT_PATH(path, path_format);
	to[0] = 0;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
	if (fd < 0)
		return false;
	while (used < size - 1 && (got = read(fd, to + used, size - 1 - used)) > 0)
		used += got;
	close(fd);
	to[used && to[used - 1] == '\n' ? used - 1 : used] = 0;
	return got >= 0;
}

long long read_number(const char *path_format, ...)
{
	char path[PATH_MAX], text[64];

	FORMAT_PATH(path, path_format);
	return read_text(text, sizeof(text), "%s", path) ? number_after(text, "") : -1;
}

bool path_exists(const char *path_format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, path_format);
	return access(path, F_OK) == 0;
}

long long number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);
	long long number;
	char *end;

	if (!at)
		return -1;
	at += strlen(label);
	number = strtoll(at, &end, 10);
	return end == at ? -1 : number;
}

FILE *text_open(struct text *text)
{
	return text->file = needed(open_memstream(&text->bytes, &text->size));
}

void text_close(struct text *text)
{
	fclose(text->file);
	text->file = NULL;
	needed(text->bytes);
}

void json_string(FILE *out, const char *string)
{
	putc('"', out);
	for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
		if (*c < ' ' || *c == '"' || *c == '\\')
			fprintf(out, "\\u%04x", *c);
		else
			putc(*c, out);
	}
	putc('"', out);
}

static bool member(FILE *out, const char *key, bool known)
{
	fprintf(out, ",\"%s\":%s", key, known ? "" : "null");
	return known;
}

void json_text(FILE *out, const char *key, const char *string)
{
	if (member(out, key, string))
		json_string(out, string);
}

void json_number(FILE *out, const char *key, long long number)
{
	if (member(out, key, number >= 0))
		fprintf(out, "%lld", number);
}

void json_seconds(FILE *out, const char *key, long long ns)
{
	if (member(out, key, ns >= 0))
		fprintf(out, "%.3f", ns / 1e9);
}

void json_flag(FILE *out, const char *key, int flag)
{
	if (member(out, key, flag >= 0))
		fputs(flag ? "true" : "false", out);
}

__u64 hash_bytes(const void *bytes, size_t size)
{
	__u64 hash = 0xcbf29ce484222325ull;

	for (const __u8 *at = bytes; size--; at++)
		hash = (hash ^ *at) * 0x100000001b3ull;
	return hash ^ hash << 32;
}
