/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Join bios to the requests that carry them, by disk, operation and sector. Addresses would not do:
 * a split makes a bio that was never queued. For the draining thread only.
 */
#pragma once

#include "events.h"

void join_bio(const struct bio_event *bio, __u8 role);
void join_merge(const struct reshape_event *merge);
void join_split(const struct reshape_event *split);
/* Stores the request and its pieces. */
void join_request(const struct request_event *request);
/* Bios queued after `trusted_from` that are still waiting are stored as open requests. */
void join_finish(__u64 trusted_from, __u64 now);
