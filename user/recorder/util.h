/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Clocks, memory, small files and JSON text. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define MS 1000000ull
#define SECOND 1000000000ull
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))

__u64 clock_ns(clockid_t clock);
#define now_ns() clock_ns(CLOCK_MONOTONIC)

/* Zeroed. Running out of memory ends the recorder, which leaves a truncated trace. */
void *allocate(size_t size);
/* As realloc: what is added is not cleared. */
void *resize(void *memory, size_t size);

/* FNV-1a, with its low bits mixed into the high ones. */
__u64 hash_bytes(const void *bytes, size_t size);

/* A file's first size - 1 bytes, without the last newline. False, and empty, if it cannot be read. */
PRINTF(3) bool read_text(char *to, size_t size, const char *path_format, ...);
/* The number that a file starts with, or -1. */
PRINTF(1) long long read_number(const char *path_format, ...);
PRINTF(1) bool path_exists(const char *path_format, ...);
/* The number after the first `label` in `text`, or -1. */
long long number_after(const char *text, const char *label);

/* Text that grows as it is printed to. */
struct text {
	FILE *file;
	char *bytes;
	size_t size;
};
FILE *text_open(struct text *text);
/* Makes `bytes` and `size` valid. The caller frees `bytes`. */
void text_close(struct text *text);

void json_string(FILE *out, const char *string);
/* These print a comma and a member. A negative number and a null string are unknown. */
void json_text(FILE *out, const char *key, const char *string);
void json_number(FILE *out, const char *key, long long number);
void json_seconds(FILE *out, const char *key, long long ns);
void json_flag(FILE *out, const char *key, int flag);
