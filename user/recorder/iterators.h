/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Run the task iterators: the one that samples every task, and the one that names a kernel stack. */
#pragma once

#include "events.h"
#include "label.h"

/* False if the kernel has no task iterator. */
bool iterators_open(void);
/* `stack` has the sample's `depth` addresses. False if the iterator could not be run. */
bool for_each_task(void (*visit)(const struct task_sample *sample, const __u64 *stack));

struct stack {
	struct label label; /* the names of its functions, and none of their addresses */
	bool in_interrupt;
};
/* Valid until the next call. */
struct stack *named_stack(const __u64 *addresses, size_t depth);
