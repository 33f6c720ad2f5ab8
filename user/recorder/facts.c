// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "facts.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "probes.h"
#include "progress.h"
#include "quota.h"
#include "server.h"
#include "server_probes.h"
#include "storage.h"
#include "writer.h"

/* The settings that can be had without SQL, in the server's own units. */
static void print_variables(FILE *out)
{
	static const struct {
		const char *setting, *variable;
		size_t size;
	} variables[] = {
	        {"checkpoint_timeout", "CheckPointTimeout", sizeof(int)},
	        {"checkpoint_completion_target", "CheckPointCompletionTarget", sizeof(double)},
	        {"checkpoint_flush_after", "checkpoint_flush_after", sizeof(int)},
	        {"bgwriter_flush_after", "bgwriter_flush_after", sizeof(int)},
	        {"backend_flush_after", "backend_flush_after", sizeof(int)},
	        {"shared_buffers", "NBuffers", sizeof(int)},
	        {"max_wal_size", "max_wal_size_mb", sizeof(int)},
	        {"fsync", "enableFsync", sizeof(bool)},
	        {"full_page_writes", "fullPageWrites", sizeof(bool)},
	        {"checkpoint_sort", "checkpoint_sort", sizeof(bool)},
	};
	const char *comma = "";

	putc('{', out);
	for (size_t i = 0; i < COUNT(variables); i++) {
		size_t size = variables[i].size;
		union {
			__u8 flag;
			int whole;
			double real;
		} value = {.real = 0};
		double number;

		if (!read_variable(variables[i].variable, &value, size))
			continue;
		number = size == sizeof(double) ? value.real : size == sizeof(int) ? value.whole : value.flag;
		if (!(number >= 0 && number <= INT_MAX))
			continue;
		fprintf(out, "%s\"%s\":%.10g", comma, variables[i].setting, number);
		comma = ",";
	}
	if (server.block_size)
		fprintf(out, "%s\"block_size\":%u", comma, server.block_size);
	putc('}', out);
}

static void print_server(FILE *out)
{
	fprintf(out, "{\"major\":%d", server.major);
	json_text(out, "version", *server.binary.version ? server.binary.version : NULL);
	json_text(out, "data_directory", server.path);
	json_text(out, "probes", server_probe_kind());
	json_number(out, "postmaster", server.postmaster);
	json_number(out, "checkpointer", server.checkpointer ?: -1);
	json_seconds(out, "next_due_s", next_due_ns());
	fputs(",\"variables\":", out);
	print_variables(out);
	putc('}', out);
}

static void print_open_checkpoint(FILE *out)
{
	struct progress progress = progress_now();

	if (!progress.phase) {
		fputs("null", out);
		return;
	}
	fprintf(out, "{\"phase\":%d", progress.phase);
	json_flag(out, "restartpoint", progress.restartpoint);
	json_number(out, "flags", progress.flags);
	json_number(out, "tid", progress.tid ?: -1ll);
	json_number(out, "phase_began", progress.phase_began);
	putc('}', out);
}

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
	        {"server", print_server}, {"checkpoint", print_open_checkpoint},
	        {"limits", print_limits}, {"roots", print_roots},
	        {"disks", print_disks},   {"missing", print_missing},
	        {"quotas", print_quotas},
	};
	struct utsname host;
	struct text line;
	FILE *out = line_begin(&line, time);

	uname(&host);
	fprintf(out, "{\"began\":%llu,\"wall_ns\":%llu", began, clock_ns(CLOCK_REALTIME) - (now_ns() - time));
	json_text(out, "host", host.nodename);
	json_text(out, "kernel", host.release);
	json_text(out, "machine", host.machine);
	for (size_t i = 0; i < COUNT(parts); i++) {
		fprintf(out, ",\"%s\":", parts[i].key);
		parts[i].print(out);
	}
	putc('}', out);
	line_put(BLOCK_SNAPSHOT, &line, time);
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
	json_number(out, "checkpointer_cpu",
	            server.checkpointer ? read_number("/proc/%d/schedstat", server.checkpointer) : -1);
	putc('}', out);
}

void put_sample(struct sample *sample)
{
	line_put(BLOCK_SAMPLE, &sample->line, sample->time);
}
