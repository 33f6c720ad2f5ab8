// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "columns.h"
#include "status.h"

#define QUEUE_BYTES (16 << 20)
/* What tells the reader about the rest, such as losses, may go on into this much more. */
#define OUTLINE_BYTES (8 << 20)
#define END_BYTES 512

struct block_header {
	char magic[4];
	__u16 version, kind;
	__u32 count, raw_size, stored_size, crc;
	__u64 first, last;
};

struct block {
	struct block *next;
	struct block_header header;
	void *content;
	size_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct block *head, **tail = &head;
static size_t queued;
static __u64 dropped_lines;
static bool finishing;

static pthread_t thread;
static int fd = STDOUT_FILENO, write_error;
static bool is_file, cut;
static __u64 max_size;
static ZSTD_CCtx *compressor;
static _Atomic __u64 written, min_free;
static const char *_Atomic stop_reason;

int writer_open(const struct options *options)
{
	struct stat status;

	if (options->output)
		fd = open(options->output, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		fail(errno == EEXIST ? "move it away or choose another name" : "choose another place with -o",
		     "cannot create %s: %m", options->output);
	if (isatty(fd))
		fail("name a file with -o", "a trace cannot be written to a terminal");
	if (options->output && getenv("SUDO_UID") && fchown(fd, atoi(getenv("SUDO_UID")), -1))
		perror("ckpttrace-recorder: the trace stays root's");
	is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	max_size = options->max_size;
	min_free = options->min_free;
	return fd;
}

static void write_all(const char *bytes, size_t size)
{
	while (size && !write_error) {
		ssize_t done = write(fd, bytes, size);

		if (done >= 0) {
			bytes += done;
			size -= done;
			written += done;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
		} else if (errno != EINTR) {
			write_error = errno;
			stop_reason = "write-failed";
		}
	}
}

/* Stopping begins early, which leaves room for what the ring and the queue still hold. */
static void check_room(void)
{
	__u64 margin = max_size / 4 < QUEUE_BYTES ? max_size / 4 : QUEUE_BYTES;
	struct statvfs space;

	if (stop_reason)
		return;
	if (max_size && written > max_size - margin)
		stop_reason = "max-size";
	else if (is_file && fstatvfs(fd, &space) == 0 && space.f_blocks &&
	         space.f_bavail * space.f_frsize < min_free)
		stop_reason = "low-space";
}

static void write_block(struct block_header header, const void *content, size_t size)
{
	const struct layout *layout = &layouts[header.kind];
	void *columns = layout->row_size ? encode_columns(layout, content, header.count, &size) : NULL;
	size_t bound = ZSTD_compressBound(size), stored;
	char *out = resize(NULL, sizeof(header) + bound);

	stored = ZSTD_compressCCtx(compressor, out + sizeof(header), bound, columns ?: content, size, 1);
	if (ZSTD_isError(stored))
		fail("free some memory and record again", "cannot compress: %s", ZSTD_getErrorName(stored));
	memcpy(header.magic, "CKTB", sizeof(header.magic));
	header.version = TRACE_VERSION;
	header.raw_size = size;
	header.stored_size = stored;
	memcpy(out, &header, sizeof(header));
	header.crc = crc32(0, (unsigned char *)out, sizeof(header) + stored);
	memcpy(out, &header, sizeof(header));
	if (max_size && header.kind != BLOCK_END &&
	    written + sizeof(header) + stored + END_BYTES > max_size) {
		cut = true;
		stop_reason = "max-size";
	}
	if (!cut || header.kind == BLOCK_END)
		write_all(out, sizeof(header) + stored);
	free(out);
	free(columns);
}

static void *write_queue(void *unused)
{
	pthread_mutex_lock(&lock);
	while (head || !finishing) {
		struct block *block = head;

		if (!block) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}
		if (!(head = block->next))
			tail = &head;
		pthread_mutex_unlock(&lock);
		write_block(block->header, block->content, block->size);
		check_room();
		free(block->content);
		pthread_mutex_lock(&lock);
		queued -= block->size + sizeof(*block);
		free(block);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

void writer_start(void)
{
	compressor = ZSTD_createCCtx();
	if (!compressor || pthread_create(&thread, NULL, write_queue, NULL))
		fail("free some memory and record again", "cannot start the thread that writes the trace");
}

bool writer_put(enum block_kind kind, void *content, size_t size, __u32 count, __u64 first, __u64 last)
{
	bool bulk = kind >= BLOCK_CALL && kind < BLOCK_LOSS, fits;
	struct block *block = allocate(sizeof(*block));

	*block = (struct block){
	        NULL, {.kind = kind, .count = count, .first = first, .last = last}, content, size};
	pthread_mutex_lock(&lock);
	fits = queued + size <= QUEUE_BYTES + (bulk ? 0 : OUTLINE_BYTES);
	if (fits) {
		queued += size + sizeof(*block);
		*tail = block;
		tail = &block->next;
		pthread_cond_signal(&changed);
	} else if (kind < BLOCK_CALL) {
		dropped_lines += count;
	}
	pthread_mutex_unlock(&lock);
	if (!fits) {
		free(content);
		free(block);
	}
	return fits;
}

FILE *line_begin(struct text *line, __u64 time)
{
	fprintf(text_open(line), "%llu ", time);
	return line->file;
}

void line_put(enum block_kind kind, struct text *line, __u64 time)
{
	putc('\n', line->file);
	text_close(line);
	writer_put(kind, line->bytes, line->size, 1, time, time);
}

void writer_keep_free(__u64 bytes)
{
	min_free = bytes;
}

__u64 writer_bytes(void)
{
	return written;
}

const char *writer_stop_reason(void)
{
	return stop_reason;
}

void writer_finish(const char *reason, __u64 time)
{
	struct text line;

	pthread_mutex_lock(&lock);
	finishing = true;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&lock);
	pthread_join(thread, NULL);

	fprintf(line_begin(&line, time), "{\"dropped_lines\":%llu", dropped_lines);
	json_text(line.file, "reason", reason);
	json_flag(line.file, "cut", cut);
	fputs("}\n", line.file);
	text_close(&line);
	write_block((struct block_header){.kind = BLOCK_END, .count = 1, .first = time, .last = time},
	            line.bytes, line.size);
	free(line.bytes);
	ZSTD_freeCCtx(compressor);
	/* No fsync: it would add a journal commit and a cache flush to a disk that may be struggling. */
	if (close(fd) && !write_error)
		write_error = errno;
	if (write_error)
		fail("the trace opens up to its last whole block; record again to a place that can take it",
		     "writing the trace failed: %s", strerror(write_error));
}
