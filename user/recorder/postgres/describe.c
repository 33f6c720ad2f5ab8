// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/describe.h"

#include "postgres/progress.h"
#include "postgres/server.h"
#include "postgres/server_probes.h"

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

void describe_server(FILE *out)
{
	fputs(",\"server\":", out);
	print_server(out);
	fputs(",\"checkpoint\":", out);
	print_open_checkpoint(out);
}

void sample_server(FILE *out)
{
	json_number(out, "checkpointer_cpu",
	            server.checkpointer ? read_number("/proc/%d/schedstat", server.checkpointer) : -1);
}

void print_server_ready(FILE *out)
{
	int megabytes;
	bool known = read_variable("max_wal_size_mb", &megabytes, sizeof(megabytes));

	json_number(out, "major", server.major);
	json_number(out, "max_wal_bytes", known ? megabytes * (1ll << 20) : -1);
}

void print_server_status(FILE *out, __u64 now)
{
	struct progress progress = progress_now();

	json_number(out, "checkpoints", progress.whole);
	json_text(out, "phase", phase_name(progress.phase));
	json_seconds(out, "phase_seconds", progress.phase ? (long long)(now - progress.phase_began) : -1);
	json_number(out, "written", progress.written);
	json_number(out, "to_write", progress.to_write);
	json_seconds(out, "next_due_s", next_due_ns());
	json_flag(out, "server_up", server.checkpointer != 0);
}
