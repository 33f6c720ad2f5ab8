// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cgroup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "target.h"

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

	read_text(groups + 1, sizeof(groups) - 1, "/proc/%d/cgroup", target->pid());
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

/* As the kernel's mdtc_calc_avail: the group's page cache, and the room left for it to grow. */
long long dirty_share_ppm(void)
{
	static const char *const limits[] = {"memory.max", "memory.high"};
	char text[16384] = "\n", group[PATH_MAX], *line;
	long long room = LLONG_MAX, cache, host;

	read_text(text + 1, sizeof(text) - 1, "/proc/%d/cgroup", target->pid());
	if (!(line = strstr(text, "\n0::")))
		return -1;
	snprintf(group, sizeof(group), "%.*s", (int)strcspn(line + 4, "\n"), line + 4);
	read_text(text, sizeof(text), "/sys/fs/cgroup%s/memory.stat", group);
	cache = number_after(text, "\nactive_file ") + number_after(text, "\ninactive_file ");
	for (char *last; (last = strrchr(group, '/')); *last = 0) {
		for (size_t i = 0; i < COUNT(limits); i++) {
			long long limit = read_number("/sys/fs/cgroup%s/%s", group, limits[i]);

			if (limit > 0)
				room = MIN(room,
				           limit - read_number("/sys/fs/cgroup%s/memory.current", group));
		}
	}
	read_text(text, sizeof(text), "/proc/meminfo");
	host = 1024 * (number_after(text, "MemFree:") + number_after(text, "Active(file):") +
	               number_after(text, "Inactive(file):"));
	if (room == LLONG_MAX || host <= 0)
		return -1;
	return MIN(1e6, 1e6 * ((double)MAX(cache, 0) + MAX(room, 0)) / host);
}
