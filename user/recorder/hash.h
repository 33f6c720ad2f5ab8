/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* uthash, for keys of 64 bits. Its own hash, which goes byte by byte, costs more than the rest of a lookup.
 */
#pragma once

#include <linux/types.h>

static inline unsigned hash_number(__u64 key)
{
	key *= 0x9e3779b97f4a7c15ull;
	return (key ^ key >> 32) * 0xd6e8feb86659fd93ull >> 32;
}

#define HASH_FUNCTION(key, size, hash) ((hash) = hash_number(*(const __u64 *)(key)))
#include <uthash.h>
