// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "status.h"

#define POSTGRES_EPOCH_US 946684800000000ll
#define NAP_MS 100
#define FIND_PID "the postmaster's pid is the first line of postmaster.pid in the data directory"

struct server server = {.memory = -1};
static __s64 stats_at, timeout_at;
static int startup;
/* Nothing is held open in the data directory, or its filesystem could not be unmounted. */
static struct file_id directory, parent;
static bool in_our_namespace; /* the server's path leads to its data directory for us too */

bool layouts_known(void)
{
	return server.major <= NEWEST_KNOWN;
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
	stats_at = layouts_known() ? variable_distance(&binary, "CheckpointStats") : 0;
	timeout_at = variable_distance(&binary, "CheckPointTimeout");
	return true;
}

/* pg_control has it after a number that checks the floating-point format, in every version. */
static __u32 read_block_size(int pid)
{
	const double format = 1234567.0;
	int fd = open_of(pid, "cwd/global/pg_control", O_RDONLY | O_NOATIME | O_NONBLOCK | O_NOFOLLOW);
	char control[512] = "", *at;
	__u32 size = 0;

	if (fd >= 0 && read(fd, control, sizeof(control)) > 0 &&
	    (at = memmem(control, sizeof(control) - sizeof(size), &format, sizeof(format))))
		memcpy(&size, at + sizeof(format), sizeof(size));
	if (fd >= 0)
		close(fd);
	return size >= 1024 && size <= 32768 ? size : 0;
}

static void read_directory(int pid)
{
	int major = read_number("/proc/%d/cwd/PG_VERSION", pid);

	if (major < 0)
		return;
	server.major = major;
	server.block_size = read_block_size(pid);
	directory = file_at("/proc/%d/cwd", pid);
	parent = file_at("/proc/%d/cwd/..", pid);
	in_our_namespace = same_file(directory, file_at("%s", server.path));
}

static bool read_path(int pid, char path[static PATH_MAX])
{
	char link[64];

	snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
	return readlink(link, memset(path, 0, PATH_MAX), PATH_MAX - 1) > 0;
}

void server_open(int pid, bool replayed)
{
	server.postmaster = pid;
	if (!read_path(pid, server.path)) {
		if (errno == ENOENT)
			fail(FIND_PID, "there is no process %d", pid);
		fail("run it as root, with sudo", "cannot look into process %d: %m", pid);
	}
	read_text(server.comm, sizeof(server.comm), "/proc/%d/comm", pid);
	if ((server.replayed = replayed))
		return;
	read_directory(pid);
	if (!server.major)
		fail(FIND_PID, "process %d is not a PostgreSQL server", pid);
	if (!load_binary(pid))
		fail(FIND_PID
		     ", and its program must keep its section headers and dynamic symbols, as `strip` does",
		     "process %d is not a PostgreSQL server that can be traced: its program does not export "
		     "CreateCheckPoint",
		     pid);
	if (server.major < 13)
		fail("`ckpttrace report` can still read its log",
		     "PostgreSQL %d is too old to trace: 13 is the oldest", server.major);
}

/*
 * A restore or a remount puts another directory at the same path. Containers share paths, so the path
 * must also lead to the same place: for us too, or from the same parent.
 */
static bool runs_in_data_directory(int pid)
{
	char path[PATH_MAX];
	struct file_id found;

	if (!read_path(pid, path) || strcmp(path, server.path))
		return false;
	found = file_at("/proc/%d/cwd", pid);
	return same_file(found, directory) ||
	       (in_our_namespace && same_file(found, file_at("%s", server.path))) ||
	       (found.dev == parent.dev && same_file(file_at("/proc/%d/cwd/..", pid), parent));
}

/* The name is tested first: looking into every process's directory could hang on a dead NFS mount. */
static bool is_member(int pid)
{
	char comm[sizeof(server.comm) + 1];

	return read_text(comm, sizeof(comm), "/proc/%d/comm", pid) &&
	       (!strncmp(comm, server.comm, sizeof(server.comm)) || !strcmp(comm, "postgres") ||
	        !strcmp(comm, "postmaster")) &&
	       runs_in_data_directory(pid);
}

void for_each_server_process(void (*visit)(int pid, const char *title))
{
	DIR *processes = opendir("/proc");
	struct dirent *entry;
	char title[128];

	while (processes && (entry = readdir(processes))) {
		int pid = atoi(entry->d_name);

		if (pid > 0 && is_member(pid) && read_text(title, sizeof(title), "/proc/%d/cmdline", pid))
			visit(pid, title);
	}
	if (processes)
		closedir(processes);
}

static void note_role(int pid, const char *title)
{
	enum role role = role_of_title(title);

	if (role == ROLE_CHECKPOINTER)
		server.checkpointer = pid;
	if (role == ROLE_STARTUP)
		startup = pid;
}

static bool read_at(__s64 distance, void *to, size_t size)
{
	return distance && server.checkpointer &&
	       pread(server.memory, to, size, server.code_start + distance) == (ssize_t)size;
}

enum server_change server_follow(void)
{
	static __u64 postmaster_born;
	__u64 born_before = server.born_ns, born;
	int known = server.checkpointer, witness, postmaster;
	enum server_change change = 0;
	char byte;

	/* The descriptor belongs to one address space, so unlike a pid it cannot come to mean another. */
	if (read_at(1, &byte, 1))
		return 0;
	if (server.memory >= 0)
		close(server.memory);
	server.memory = -1;
	server.checkpointer = startup = 0;
	for_each_server_process(note_role);
	/* Up to 14, recovery from a crash runs with no checkpointer, and makes a checkpoint of its own. */
	witness = server.checkpointer ?: startup;
	postmaster = witness ? stat_field(witness, 4) : 0;
	born = postmaster ? stat_field(postmaster, 22) : 0;
	if (!(server.up = born))
		return 0;
	if (postmaster != server.postmaster || born != postmaster_born) {
		server.postmaster = postmaster;
		postmaster_born = born;
		read_directory(postmaster);
		change |= STARTED;
	}
	if (server.checkpointer) {
		server.memory = open_of(witness, "mem", O_RDONLY);
		server.born_ns = stat_field(witness, 22) * (SECOND / sysconf(_SC_CLK_TCK));
		server.code_start = stat_field(witness, 26);
	}
	if (!same_file(file_at("%s", server.binary.path), file_at("/proc/%d/exe", witness)) &&
	    load_binary(witness))
		change |= NEW_BINARY;
	/* A host can forbid even root to read a process's memory, and then this is reached each time. */
	if (server.checkpointer &&
	    (server.checkpointer != known || server.born_ns != born_before || change & NEW_BINARY))
		change |= NEW_CHECKPOINTER;
	return change;
}

bool read_variable(const char *name, void *to, size_t size)
{
	return server.binary.elf && layouts_known() &&
	       read_at(variable_distance(&server.binary, name), to, size);
}

/* Never negative and never before the boot, whatever the server's memory and the wall clock say. */
static __u64 ns_since(__s64 server_time_us)
{
	double since = clock_ns(CLOCK_REALTIME) - ((double)server_time_us + POSTGRES_EPOCH_US) * 1000;
	__u64 uptime = now_ns();

	return since < 0 ? 0 : since > uptime ? uptime : since;
}

/* Inside a checkpoint it waits on its latch only for a nap, or with no timeout. */
static bool is_idle(void)
{
	struct system_call call;
	bool waits;

	if (!blocked_in(server.checkpointer, &call))
		return false;
	waits = call.number == SYS_epoll_pwait;
#ifdef SYS_epoll_wait
	waits |= call.number == SYS_epoll_wait;
#endif
	return waits && (int)call.arguments[3] > NAP_MS;
}

enum mark running_phase(__u64 *began)
{
	struct server_stats stats;

	/* A skipped checkpoint leaves a start and nothing else, as one does that is still preparing. */
	if (!read_at(stats_at, &stats, sizeof(stats)) || !stats.write_us || stats.end_us)
		return 0;
	/* One that failed leaves all but the end, until the next begins. */
	if (is_idle())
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

bool in_restartpoint(void)
{
	char title[256];

	/* The startup process outlives recovery's last checkpoint, and is gone before a shutdown's. */
	read_text(title, sizeof(title), "/proc/%d/cmdline", server.checkpointer);
	if (strstr(title, "checkpointer performing "))
		return strstr(title, " restartpoint");
	return startup && is_member(startup);
}

bool has_checkpointed(void)
{
	struct server_stats stats;

	return read_at(stats_at, &stats, sizeof(stats)) && stats.start_us;
}
