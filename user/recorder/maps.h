/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Read the memory shared with the loaded programs, and run those that answer a question. */
#pragma once

#include "events.h"
#include "util.h"

/* Runs a program that is never attached, and returns its answer. */
__u32 run_program(const char *name, const void *arguments, size_t size);
/* The device number of a disk, given a descriptor of its folder in /sys/block. */
__u32 learn_disk(int folder);
/* With `identify`, also gives the file's id, and announces its name. */
struct learned learn_file(int fd, bool identify);

/* The programs wake the reader once when a ring is filling, and not again until this is called. */
void allow_wakeup(void);
int events_ring_fd(void);
int outline_ring_fd(void);
int wakes_ring_fd(void);
/* Have the next wake-up of a task reported, and with `stack` also the stack of its sleep. */
void watch_task(__u32 tid, bool stack);
void set_unnamed(const __u64 *stack, size_t depth);
/* Asks the kernel how often it skipped a program. */
void count_skipped(void);
__u64 kernel_losses(enum event_kind kind);
struct disk_totals kernel_totals(int disk);
/* False if the slot is empty or changing. */
bool running_call(int slot, struct call_event *call);
/* Gives each request of io_uring that is under way, in turn. A walk starts zeroed. */
struct async_walk {
	struct async_key key;
	__u32 steps;
};
bool next_uring_call(struct async_walk *walk, struct call_event *call);
void for_each_in_flight(void (*visit)(struct request_event *));
/* Takes out the sums of calls whose period ended before `until`. */
void take_sums(__u64 until, void (*visit)(struct call_event *));
