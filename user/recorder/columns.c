// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "columns.h"

#include <stdlib.h>
#include <string.h>

#include "util.h"

struct column_header {
	char name[16];
	__u8 width, shift, delta, pad[5];
	__s64 base, first;
};

static void gather(const struct column *column, const char *field, size_t stride, size_t count, __u64 *values)
{
#define GATHER(type)                                                                                         \
	for (size_t i = 0; i < count; i++, field += stride)                                                  \
	values[i] = *(const type *)field

	if (column->size == 1)
		GATHER(__u8);
	else if (column->size == 2)
		GATHER(__u16);
	else if (column->size == 4 && column->is_signed)
		GATHER(__s32);
	else if (column->size == 4)
		GATHER(__u32);
	else
		GATHER(__u64);
}

/* The smallest base, shift and width that hold these values. */
static void fit(struct column_header *header, const __u64 *values, size_t count)
{
	__s64 least = count ? values[0] : 0;
	__u64 bits = 0;

	for (size_t i = 0; i < count; i++)
		if ((__s64)values[i] < least)
			least = values[i];
	for (size_t i = 0; i < count; i++)
		bits |= values[i] - least;
	header->base = least;
	header->shift = bits ? __builtin_ctzll(bits) : 0;
	header->width = bits ? (64 - __builtin_clzll(bits) - header->shift + 7) / 8 : 0;
}

/* Each byte of the values gets a plane of its own, since the high ones compress to almost nothing. */
static char *put_column(char *out, const char *name, __u64 *values, __u64 *steps, size_t count)
{
	struct column_header header = {}, stepped = {.delta = true, .first = values[0]};

	fit(&header, values, count);
	if (header.width > 1) {
		for (size_t i = 1; i < count; i++)
			steps[i - 1] = values[i] - values[i - 1];
		fit(&stepped, steps, count - 1);
		if (stepped.width < header.width) {
			header = stepped;
			values = steps;
			count--;
		}
	}
	memcpy(header.name, name, strnlen(name, sizeof(header.name)));
	out = mempcpy(out, &header, sizeof(header));
	for (int plane = 0; plane < header.width; plane++)
		for (size_t i = 0; i < count; i++)
			*out++ = (values[i] - header.base) >> header.shift >> 8 * plane;
	return out;
}

void *encode_columns(const struct layout *layout, const void *rows, size_t count, size_t *size)
{
	__u64 *values = resize(NULL, 2 * count * sizeof(*values));
	size_t most = 0;
	char *start, *out;

	for (const struct column *column = layout->columns; column->name; column++)
		most += sizeof(struct column_header) + count * column->size;
	start = out = resize(NULL, most);
	for (const struct column *column = layout->columns; column->name; column++) {
		gather(column, (const char *)rows + column->offset, layout->row_size, count, values);
		out = put_column(out, column->name, values, values + count, count);
	}
	free(values);
	*size = out - start;
	return start;
}
