// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* For LD_PRELOAD: write as musl 1.2.6 does. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t pwritev(int fd, const struct iovec *vectors, int count, off_t offset)
{
	return syscall(SYS_pwritev2, fd, vectors, count, offset, 0, 0);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
	return pwritev(fd, &(struct iovec){(void *)bytes, size}, 1, offset);
}
