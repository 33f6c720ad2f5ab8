// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "snapshot.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "cgroup.h"
#include "probes.h"
#include "storage.h"
#include "target.h"
#include "writer.h"

static void print_limits(FILE *out)
{
	static const char *const names[] = {
	        "dirty_background_bytes", "dirty_background_ratio",    "dirty_bytes", "dirty_ratio",
	        "dirty_expire_centisecs", "dirty_writeback_centisecs",
	};
	char meminfo[256];

	read_text(meminfo, sizeof(meminfo), "/proc/meminfo");
	fprintf(out, "{\"page_bytes\":%ld", sysconf(_SC_PAGESIZE));
	json_number(out, "memory_bytes", number_after(meminfo, "MemTotal:") * 1024);
	json_number(out, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
	json_number(out, "cgroup_dirty_ppm", dirty_share_ppm());
	for (size_t i = 0; i < COUNT(names); i++)
		json_number(out, names[i], read_number("/proc/sys/vm/%s", names[i]));
	putc('}', out);
}

void put_snapshot(__u64 time, __u64 began)
{
	static const struct {
		const char *key;
		void (*print)(FILE *);
	} parts[] = {
	        {"limits", print_limits},   {"roots", print_roots},   {"disks", print_disks},
	        {"missing", print_missing}, {"quotas", print_quotas},
	};
	struct utsname host;
	struct text line;
	FILE *out = line_begin(&line, time);

	uname(&host);
	fprintf(out, "{\"began\":%llu,\"wall_ns\":%llu", began, clock_ns(CLOCK_REALTIME) - (now_ns() - time));
	json_text(out, "host", host.nodename);
	json_text(out, "kernel", host.release);
	json_text(out, "machine", host.machine);
	if (target->print_snapshot)
		target->print_snapshot(out);
	for (size_t i = 0; i < COUNT(parts); i++) {
		fprintf(out, ",\"%s\":", parts[i].key);
		parts[i].print(out);
	}
	putc('}', out);
	line_put(BLOCK_SNAPSHOT, &line, time);
}

/* The time for which the hypervisor ran something else, summed over the CPUs. */
static long long stolen_ns(void)
{
	long long ticks;
	char stat[256];

	read_text(stat, sizeof(stat), "/proc/stat");
	if (sscanf(stat, "cpu %*s %*s %*s %*s %*s %*s %*s %lld", &ticks) != 1)
		return -1;
	return ticks * (long long)(SECOND / sysconf(_SC_CLK_TCK));
}

void take_sample(struct sample *sample, const char *edge)
{
	static const struct {
		const char *key, *label;
	} pages[] = {
	        {"dirty_bytes", "\nnr_dirty "},
	        {"writeback_bytes", "\nnr_writeback "},
	        {"dirty_threshold_bytes", "\nnr_dirty_threshold "},
	        {"background_threshold_bytes", "\nnr_dirty_background_threshold "},
	};
	FILE *out = line_begin(&sample->line, sample->time = now_ns());
	char vmstat[16384];

	fputs("{\"diskstats\":", out);
	print_diskstats(out);
	fputs(",\"totals\":", out);
	print_disk_totals(out);
	json_number(out, "took", now_ns() - sample->time);
	json_text(out, "edge", edge);
	read_text(vmstat, sizeof(vmstat), "/proc/vmstat");
	for (size_t i = 0; i < COUNT(pages); i++)
		json_number(out, pages[i].key, number_after(vmstat, pages[i].label) * sysconf(_SC_PAGESIZE));
	json_number(out, "stolen_cpu", stolen_ns());
	if (target->print_sample)
		target->print_sample(out);
	putc('}', out);
}

void put_sample(struct sample *sample)
{
	line_put(BLOCK_SAMPLE, &sample->line, sample->time);
}
