// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "iterators.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hash.h"
#include "links.h"
#include "maps.h"
#include "probes.h"

#define MAX_STACKS 2048
#define STACK_BYTES (STACK_DEPTH * sizeof(__u64))

struct known_stack {
	__u64 hash;
	struct stack stack;
	UT_hash_handle hh;
};

struct iterator {
	struct bpf_link *link;
	char *output;
	size_t room;
};

static struct iterator sampling, naming;
static struct known_stack *stacks;

static bool attach(struct iterator *iterator, const char *name)
{
	struct bpf_program *program = program_named(name);

	iterator->link = bpf_program__autoload(program) ? bpf_program__attach_iter(program, NULL) : NULL;
	return keep_link(ITERATOR_LINKS, "iterator", name, iterator->link);
}

bool iterators_open(void)
{
	return attach(&sampling, "sample_task") && attach(&naming, "name_stack");
}

/* The number of bytes in its output, which is followed by a zero, or -1. */
static ssize_t run(struct iterator *iterator)
{
	int fd = bpf_iter_create(bpf_link__fd(iterator->link));
	ssize_t got;
	size_t used = 0;

	if (fd < 0)
		return -1;
	do {
		if (used + 1 >= iterator->room)
			iterator->output =
			        resize(iterator->output, iterator->room = 2 * iterator->room + (32 << 10));
		got = read(fd, iterator->output + used, iterator->room - used - 1);
		used += got > 0 ? got : 0;
	} while (got > 0 || (got < 0 && errno == EAGAIN));
	close(fd);
	iterator->output[used] = 0;
	return got < 0 ? -1 : (ssize_t)used;
}

bool for_each_task(void (*visit)(const struct task_sample *sample, const __u64 *stack))
{
	ssize_t size = run(&sampling);

	for (ssize_t at = 0; at < size;) {
		const struct task_sample *sample = (void *)(sampling.output + at);

		visit(sample, (const __u64 *)(sample + 1));
		at += sizeof(*sample) + (sample->depth ? STACK_BYTES : 0);
	}
	return size >= 0;
}

static void name(struct stack *stack, const __u64 *addresses, size_t depth)
{
	const char *comma = "";
	struct text members;
	char *line, *rest;

	set_unnamed(addresses, depth);
	fputs(",\"stack\":[", text_open(&members));
	for (rest = run(&naming) > 0 ? naming.output : NULL; (line = strsep(&rest, "\n"));) {
		/* An offset follows the name, and a dot begins a suffix of the compiler's. */
		line[strcspn(line, "+.")] = 0;
		/* An address that has no name is printed as a number. */
		if (!*line || !strncmp(line, "0x", 2))
			continue;
		stack->in_interrupt |=
		        strstr(line, "irq") || strstr(line, "interrupt") || strstr(line, "sysvec");
		fputs(comma, members.file);
		json_string(members.file, line);
		comma = ",";
	}
	putc(']', members.file);
	label_set(&stack->label, &members);
}

struct stack *named_stack(const __u64 *addresses, size_t depth)
{
	__u64 hash = hash_bytes(addresses, depth * sizeof(*addresses));
	struct known_stack *known;

	HASH_FIND(hh, stacks, &hash, sizeof(hash), known);
	if (known)
		return &known->stack;
	if (HASH_COUNT(stacks) == MAX_STACKS) {
		known = stacks; /* the oldest */
		HASH_DEL(stacks, known);
		label_free(&known->stack.label);
		free(known);
	}
	known = allocate(sizeof(*known));
	known->hash = hash;
	HASH_ADD(hh, stacks, hash, sizeof(hash), known);
	name(&known->stack, addresses, depth);
	return &known->stack;
}
