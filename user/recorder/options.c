// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "options.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
        "usage: ckpttrace-recorder {-p POSTMASTER_PID | --dir DIR...} [OPTION...]\n"
        "Record a PostgreSQL cluster's checkpoints, for `ckpttrace report`. Needs root.\n\n"
        "  --dir DIR           trace any program that writes under DIR instead; may be repeated\n"
        "  -o FILE             create this trace (default: standard output)\n"
        "  -d SECONDS          stop after this long\n"
        "  --checkpoints N     stop after N whole checkpoints\n"
        "  --max-size BYTES    stop before the trace is larger (default 1 GiB; 0 for no limit)\n"
        "  --min-free BYTES    stop when the trace's filesystem has less free (default 256 MiB)\n"
        "  --ring-size BYTES   the kernel's ring buffer, a power of two (default 8 MiB)\n"
        "  --no-usdt           use uprobes on functions even if the server has USDT probes\n"
        "  --no-fentry         use tracepoints on system calls even if the kernel takes fentry\n"
        "  --control           take commands on standard input, and stop when it ends\n"
        "  --status-fd FD      write status lines to this descriptor\n"
        "  --try-kernel        only see whether the kernel takes the probes; needs no -p\n"
        "  --replay            -p is a writer of `ckpttrace replay`: trace only its files and disks\n"
        "  --verbose           show libbpf's messages\n";

static PRINTF(1) __attribute__((noreturn)) void misused(const char *format, ...)
{
	va_list arguments;

	fputs("ckpttrace-recorder: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputs("\nhint: --help lists the options\n", stderr);
	exit(2);
}

/* The value if the word at `at` is this option, as "NAME VALUE" or "NAME=VALUE". */
static const char *value_of(const char *name, char ***at)
{
	size_t length = strlen(name);
	const char *word = **at;

	if (strncmp(word, name, length) || (word[length] && word[length] != '='))
		return NULL;
	if (word[length])
		return word + length + 1;
	if (!*++*at)
		misused("%s needs a value", name);
	return **at;
}

/* The value, times `unit`, must be a number from `least` to `most`. */
static bool take_number(const char *name, char ***at, __u64 unit, __u64 least, __u64 most, __u64 *to)
{
	const char *value = value_of(name, at);
	double number;
	char *end;

	if (!value)
		return false;
	number = strtod(value, &end) * unit;
	if (end == value || *end || !(number >= least && number <= most) ||
	    (unit == 1 && number != (__u64)number))
		misused("%s takes a number from %g to %g, not \"%s\"", name, (double)least / unit,
		        (double)most / unit, value);
	*to = number;
	return true;
}

struct options parse_options(int argc, char **argv)
{
	struct options o = {
	        .max_size = 1 << 30, .min_free = 256 << 20, .ring_size = 8 << 20, .status_fd = -1};
	const __u64 huge = 1ull << 62;
	const char *value;
	__u64 number;

	for (char **at = argv + 1; *at; at++) {
		if (!strcmp(*at, "-h") || !strcmp(*at, "--help")) {
			fputs(usage, stdout);
			exit(0);
		} else if (!strcmp(*at, "--no-usdt")) {
			o.no_usdt = true;
		} else if (!strcmp(*at, "--no-fentry")) {
			o.no_fentry = true;
		} else if (!strcmp(*at, "--control")) {
			o.control = true;
		} else if (!strcmp(*at, "--try-kernel")) {
			o.try_kernel = true;
		} else if (!strcmp(*at, "--replay")) {
			o.replay = true;
		} else if (!strcmp(*at, "--verbose")) {
			o.verbose = true;
		} else if ((value = value_of("-o", &at))) {
			o.output = value;
		} else if ((value = value_of("--dir", &at))) {
			if (o.directory_count == MAX_ROOTS)
				misused("--dir can be given at most %d times", MAX_ROOTS);
			o.directories[o.directory_count++] = value;
		} else if (take_number("-p", &at, 1, 1, INT_MAX, &number)) {
			o.postmaster = number;
		} else if (take_number("--status-fd", &at, 1, 0, INT_MAX, &number)) {
			o.status_fd = number;
		} else if (!take_number("-d", &at, SECOND, 1, huge, &o.duration_ns) &&
		           !take_number("--checkpoints", &at, 1, 1, huge, &o.checkpoints) &&
		           !take_number("--max-size", &at, 1, 0, huge, &o.max_size) &&
		           !take_number("--min-free", &at, 1, 0, huge, &o.min_free) &&
		           !take_number("--ring-size", &at, 1, 4096, 1 << 30, &o.ring_size)) {
			misused("unknown option \"%s\"", *at);
		}
	}
	if (o.directory_count && (o.postmaster || o.checkpoints || o.replay))
		misused("--dir goes with none of -p, --checkpoints and --replay");
	if (!o.postmaster && !o.directory_count && !o.try_kernel)
		misused("-p is needed: the postmaster's pid, the first line of postmaster.pid");
	if (o.ring_size & (o.ring_size - 1))
		misused("--ring-size takes a power of two");
	if (o.max_size && o.max_size < 64 << 10)
		misused("--max-size takes at least 65536, or 0 for no limit");
	return o;
}
