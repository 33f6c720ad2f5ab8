// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "quota.h"

#include <stdlib.h>
#include <string.h>

#include "server.h"

static const struct {
	const char *label, *mount, *file;
	bool inherited;
} sources[] = {
        {"\n0::", "", "io.max", true},
        {"\n0::", "/unified", "io.max", true},
        {":blkio:", "/blkio", "blkio.throttle.read_bps_device", false},
        {":blkio:", "/blkio", "blkio.throttle.write_bps_device", false},
        {":blkio:", "/blkio", "blkio.throttle.read_iops_device", false},
        {":blkio:", "/blkio", "blkio.throttle.write_iops_device", false},
};

void print_quotas(FILE *out)
{
	char groups[4096] = "\n", group[PATH_MAX], text[4096];
	const char *comma = "";

	read_text(groups + 1, sizeof(groups) - 1, "/proc/%d/cgroup", server.postmaster);
	putc('[', out);
	for (size_t i = 0; i < COUNT(sources); i++) {
		const char *line = strstr(groups, sources[i].label);
		char *last;

		if (!line)
			continue;
		line += strlen(sources[i].label);
		snprintf(group, sizeof(group), "%.*s", (int)strcspn(line, "\n"), line);
		if (!strcmp(group, "/"))
			*group = 0;
		do {
			read_text(text, sizeof(text), "/sys/fs/cgroup%s%s/%s", sources[i].mount, group,
			          sources[i].file);
			if (*text) {
				fprintf(out, "%s{\"file\":\"%s\"", comma, sources[i].file);
				json_text(out, "text", text);
				putc('}', out);
				comma = ",";
			}
			if ((last = strrchr(group, '/')))
				*last = 0;
		} while (last && sources[i].inherited);
	}
	putc(']', out);
}

bool quotas_changed(void)
{
	static char *known;
	struct text now;
	bool changed;

	print_quotas(text_open(&now));
	text_close(&now);
	changed = known && strcmp(known, now.bytes);
	free(known);
	known = now.bytes;
	return changed;
}
