// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Print the median nanoseconds of a system call that no tracer hooks, and of one that they do. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 201
#define CALLS 2000

static double now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median_ns(long number, int fd)
{
	double batches[BATCHES];

	for (int batch = 0; batch < BATCHES; batch++) {
		double began = now_ns();

		for (int call = 0; call < CALLS; call++)
			if (syscall(number, fd, "", 1) < 0)
				exit(1);
		batches[batch] = (now_ns() - began) / CALLS;
	}
	qsort(batches, BATCHES, sizeof(*batches), compare);
	return batches[BATCHES / 2];
}

int main(void)
{
	int fd = open("/dev/null", O_WRONLY);

	printf("%.1f %.1f\n", median_ns(SYS_getppid, fd), median_ns(SYS_write, fd));
	return 0;
}
