// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* For libFuzzer: ask a file all that the recorder asks of a server's executable. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "postgres/binary.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	int fd = memfd_create("postgres", 0);
	struct binary binary;
	__u64 sites[4], function;
	size_t count;

	assert(fd >= 0 && write(fd, bytes, size) == (ssize_t)size);
	if (!binary_open(&binary, fd))
		return 0;
	function = function_offset(&binary, "CreateCheckPoint");
	count = probe_offsets(&binary, "checkpoint__done", sites, COUNT(sites));
	assert(count <= COUNT(sites) && strlen(binary.version) < sizeof(binary.version));
	for (size_t i = 0; i < count; i++)
		assert(sites[i] < size);
	variable_distance(&binary, "CheckpointStats");
	if (getenv("PRINT_ANSWERS"))
		printf("%s %llu %zu %llu\n", binary.version, function, count, count ? sites[0] : 0);
	binary_close(&binary);
	return 0;
}
