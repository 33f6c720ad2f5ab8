/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Load the programs and attach them to the kernel. */
#pragma once

#include "events.h"
#include "options.h"

#define TASK_ITERATOR "task-iterator"

struct bpf_program;

extern struct probes_bpf *bpf;
extern volatile struct scope *scope;

void probes_load(const struct options *options);
void probes_attach_kernel(void);
/* fexit does not see the end of a call that began before it was attached. Tracepoints do. */
void probes_attach_returns(void);
/* Not attached by probes_attach_kernel. */
struct bpf_program *program_named(const char *name);

/* Records that an optional probe could not be attached. */
void probe_missing(const char *name);
void print_missing(FILE *out);
void print_missing_if(FILE *out, bool (*matters)(const char *name));

/* Whether the kernel took the cheaper build of the programs. */
bool reads_directly(void);
