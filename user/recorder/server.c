// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "roles.h"
#include "status.h"

#define POSTGRES_EPOCH_US 946684800000000ll
#define NAP_MS 100
#define FIND_PID "the postmaster's pid is the first line of postmaster.pid in the data directory"

struct server server = {.memory = -1};
static __s64 stats_at, timeout_at;
static int startup;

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
	if (server.major < 0)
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

/* The name is tested first: looking into every process's directory could hang on a dead NFS mount. */
static bool is_member(int pid)
{
	char comm[sizeof(server.comm) + 1];

	return read_text(comm, sizeof(comm), "/proc/%d/comm", pid) &&
	       (!strncmp(comm, server.comm, sizeof(server.comm)) || !strcmp(comm, "postgres") ||
	        !strcmp(comm, "postmaster")) &&
	       same_file(server.directory, pid, "cwd");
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

/* A restarted container has a new root. The number stays, since others use it. */
static void follow_root(int pid)
{
	int root = open_of(pid, "root", O_PATH | O_DIRECTORY);

	if (root >= 0) {
		dup3(root, server.root, O_CLOEXEC);
		close(root);
	}
}

enum server_change server_follow(void)
{
	__u64 born_before = server.born_ns;
	int known = server.checkpointer, witness;
	char byte;

	/* The descriptor belongs to one address space, so unlike a pid it cannot come to mean another. */
	if (read_at(1, &byte, 1))
		return SAME_CHECKPOINTER;
	if (server.memory >= 0)
		close(server.memory);
	server.memory = -1;
	server.checkpointer = startup = 0;
	for_each_server_process(note_role);
	/* Up to 14, recovery from a crash runs with no checkpointer, and makes a checkpoint of its own. */
	witness = server.checkpointer ?: startup;
	if (!witness)
		return SAME_CHECKPOINTER;
	if (server.checkpointer) {
		server.memory = open_of(witness, "mem", O_RDONLY);
		server.postmaster = stat_field(witness, 4);
		server.born_ns = stat_field(witness, 22) * (SECOND / sysconf(_SC_CLK_TCK));
		server.code_start = stat_field(witness, 26);
		follow_root(witness);
	}
	if (!same_file(server.binary.fd, witness, "exe") && load_binary(witness))
		return NEW_BINARY;
	/* A host can forbid even root to read a process's memory, and then this is reached each time. */
	return !server.checkpointer || (server.checkpointer == known && server.born_ns == born_before)
	               ? SAME_CHECKPOINTER
	               : NEW_CHECKPOINTER;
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
