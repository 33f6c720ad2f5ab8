// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "roles.h"
#include "status.h"

#define POSTGRES_EPOCH_US 946684800000000ll
#define FIND_PID "the postmaster's pid is the first line of postmaster.pid in the data directory"

struct server server = {.memory = -1};
static __s64 stats_at, timeout_at;

static int open_of(int pid, const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return open(path, flags | O_CLOEXEC);
}

static bool same_file(int fd, int pid, const char *link)
{
	struct stat ours, theirs;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, link);
	return !fstat(fd, &ours) && !stat(path, &theirs) && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static bool load_binary(int pid)
{
	struct binary binary;
	int fd = open_of(pid, "exe", O_RDONLY);

	if (fd < 0 || !binary_open(&binary, fd))
		return false;
	if (!function_offset(&binary, "CreateCheckPoint")) {
		binary_close(&binary);
		return false;
	}
	if (server.binary.elf)
		binary_close(&server.binary);
	server.binary = binary;
	stats_at = variable_distance(&binary, "CheckpointStats");
	timeout_at = variable_distance(&binary, "CheckPointTimeout");
	return true;
}

void server_open(int pid)
{
	char link[64];

	server.postmaster = pid;
	server.directory = open_of(pid, "cwd", O_RDONLY | O_DIRECTORY);
	if (server.directory < 0 && errno == ENOENT)
		fail(FIND_PID, "there is no process %d", pid);
	server.root = open_of(pid, "root", O_PATH | O_DIRECTORY);
	snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
	if (server.directory < 0 || server.root < 0 ||
	    readlink(link, server.path, sizeof(server.path) - 1) < 0)
		fail("run it as root, with sudo", "cannot look into process %d: %m", pid);
	read_text(server.comm, sizeof(server.comm), "/proc/%d/comm", pid);
	server.major = read_number("/proc/%d/cwd/PG_VERSION", pid);
	if (server.major < 0 || !load_binary(pid))
		fail(FIND_PID, "process %d is not a PostgreSQL server", pid);
	if (server.major < 13)
		fail("`ckpttrace report` can still read its log",
		     "PostgreSQL %d is too old to trace: 13 is the oldest", server.major);
}

static enum role role_of_process(int pid)
{
	char comm[16], title[128];

	if (!read_text(comm, sizeof(comm), "/proc/%d/comm", pid) || strcmp(comm, server.comm) ||
	    !same_file(server.directory, pid, "cwd"))
		return ROLE_UNKNOWN;
	read_text(title, sizeof(title), "/proc/%d/cmdline", pid);
	return role_of_title(title);
}

static int find_checkpointer(void)
{
	DIR *processes = opendir("/proc");
	struct dirent *entry;
	int found = 0;

	server.recovering = false;
	while (processes && (entry = readdir(processes))) {
		int pid = atoi(entry->d_name);
		enum role role = pid > 0 ? role_of_process(pid) : ROLE_UNKNOWN;

		if (role == ROLE_CHECKPOINTER)
			found = pid;
		server.recovering |= role == ROLE_STARTUP;
	}
	if (processes)
		closedir(processes);
	return found;
}

/* Counted from 1, as proc(5) does. */
static __u64 stat_field(int pid, int field)
{
	char text[1024];
	const char *at = read_text(text, sizeof(text), "/proc/%d/stat", pid) ? strrchr(text, ')') : NULL;

	for (int i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

static bool read_at(__s64 distance, void *to, size_t size)
{
	return distance && server.checkpointer &&
	       pread(server.memory, to, size, server.code_start + distance) == (ssize_t)size;
}

enum server_change server_follow(void)
{
	char byte;

	/* The descriptor belongs to one address space, so unlike a pid it cannot come to mean another. */
	if (read_at(1, &byte, 1))
		return SAME_CHECKPOINTER;
	if (server.memory >= 0)
		close(server.memory);
	server.memory = -1;
	server.checkpointer = find_checkpointer();
	if (!server.checkpointer)
		return SAME_CHECKPOINTER;
	server.memory = open_of(server.checkpointer, "mem", O_RDONLY);
	server.postmaster = stat_field(server.checkpointer, 4);
	server.born_ns = stat_field(server.checkpointer, 22) * (SECOND / sysconf(_SC_CLK_TCK));
	server.code_start = stat_field(server.checkpointer, 26);
	if (!same_file(server.binary.fd, server.checkpointer, "exe") && load_binary(server.checkpointer))
		return NEW_BINARY;
	return NEW_CHECKPOINTER;
}

bool read_variable(const char *name, void *to, size_t size)
{
	return read_at(variable_distance(&server.binary, name), to, size);
}

/* Never negative and never before the boot, whatever the server's memory and the wall clock say. */
static __u64 ns_since(__s64 server_time_us)
{
	double since = clock_ns(CLOCK_REALTIME) - ((double)server_time_us + POSTGRES_EPOCH_US) * 1000;
	__u64 uptime = now_ns();

	return since < 0 ? 0 : since > uptime ? uptime : since;
}

enum mark running_phase(__u64 *began)
{
	struct server_stats stats;

	/* A skipped checkpoint leaves a start and nothing else, as one does that is still preparing. */
	if (!read_at(stats_at, &stats, sizeof(stats)) || !stats.write_us || stats.end_us)
		return 0;
	*began = now_ns() - ns_since(stats.sync_end_us ?: stats.sync_us ?: stats.write_us);
	return stats.sync_end_us ? MARK_CLEANUP : stats.sync_us ? MARK_SYNC : MARK_WRITE;
}

long long next_due_ns(void)
{
	struct server_stats stats;
	long long left;
	int timeout;

	if (!read_at(stats_at, &stats, sizeof(stats)) || !read_at(timeout_at, &timeout, sizeof(timeout)))
		return -1;
	left = timeout * SECOND -
	       (stats.start_us ? ns_since(stats.start_us) : clock_ns(CLOCK_BOOTTIME) - server.born_ns);
	/* Well overdue, it is a standby that waits for its primary's checkpoint, or one that overruns. */
	return left >= 0 ? left : left > -2 * (long long)SECOND ? 0 : -1;
}

enum call running_sync(int *fd)
{
	char text[256];
	unsigned int argument;
	int number;

	if (!server.checkpointer || !read_text(text, sizeof(text), "/proc/%d/syscall", server.checkpointer) ||
	    sscanf(text, "%d %x", &number, &argument) != 2)
		return CALL_NONE;
	*fd = argument;
	return number == SYS_fsync ? CALL_FSYNC : number == SYS_fdatasync ? CALL_FDATASYNC : CALL_NONE;
}
