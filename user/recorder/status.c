// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "status.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

static int status_fd = -1;

void status_use(int fd)
{
	if (fd >= 0 && fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) < 0)
		fail("give --status-fd a descriptor that is open for writing", "descriptor %d is not open",
		     fd);
	status_fd = fd;
}

FILE *status_begin(struct text *line, const char *event)
{
	fprintf(text_open(line), "{\"event\":\"%s\"", event);
	return line->file;
}

static bool sent(struct text *line)
{
	bool whole;

	fputs("}\n", line->file);
	text_close(line);
	whole = status_fd >= 0 && write(status_fd, line->bytes, line->size) == (ssize_t)line->size;
	free(line->bytes);
	return whole;
}

void status_send(struct text *line)
{
	sent(line);
}

void fail(const char *hint, const char *format, ...)
{
	static bool failing;
	char message[1024];
	struct text line;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	/* The line takes memory, and the lack of that may be the failure. */
	if (!__atomic_exchange_n(&failing, true, __ATOMIC_SEQ_CST)) {
		json_text(status_begin(&line, "error"), "message", message);
		json_text(line.file, "hint", hint);
		if (sent(&line))
			_exit(1);
	}
	fprintf(stderr, "ckpttrace-recorder: %s\nhint: %s\n", message, hint);
	_exit(1);
}
