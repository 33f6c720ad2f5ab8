// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "links.h"

#include <bpf/libbpf.h>
#include <pthread.h>

#include "util.h"

static struct {
	struct bpf_link *link;
	enum link_group group;
	const char *kind;
	char name[64];
	pthread_t closer;
	bool closing;
} links[128];

bool keep_link(enum link_group group, const char *kind, const char *name, struct bpf_link *link)
{
	for (size_t i = 0; link && i < COUNT(links); i++) {
		if (!links[i].link) {
			links[i].link = link;
			links[i].group = group;
			links[i].kind = kind;
			snprintf(links[i].name, sizeof(links[i].name), "%s", name);
			break;
		}
	}
	return link;
}

void print_links(FILE *out)
{
	static const char *const scopes[] = {
	        [KERNEL_LINKS] = "kernel", [PHASE_LINKS] = "server",    [CHECKPOINTER_LINKS] = "checkpointer",
	        [RETURN_LINKS] = "kernel", [ITERATOR_LINKS] = "kernel",
	};
	const char *comma = "";

	putc('[', out);
	for (size_t i = 0; i < COUNT(links); i++) {
		if (!links[i].link)
			continue;
		fprintf(out, "%s{\"scope\":\"%s\"", comma, scopes[links[i].group]);
		json_text(out, "kind", links[i].kind);
		json_text(out, "name", links[i].name);
		putc('}', out);
		comma = ",";
	}
	putc(']', out);
}

static void *destroy(void *link)
{
	bpf_link__destroy(link);
	return NULL;
}

/* Each waits for a grace period or two. Side by side they share some of those, which saves seconds. */
void detach_links(enum link_group groups)
{
	for (size_t i = 0; i < COUNT(links); i++) {
		if (!links[i].link || !(links[i].group & groups))
			continue;
		links[i].closing = !pthread_create(&links[i].closer, NULL, destroy, links[i].link);
		if (!links[i].closing)
			destroy(links[i].link);
		links[i].link = NULL;
	}
	for (size_t i = 0; i < COUNT(links); i++) {
		if (links[i].closing)
			pthread_join(links[i].closer, NULL);
		links[i].closing = false;
	}
}
