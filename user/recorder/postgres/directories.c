// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "postgres/directories.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "postgres/server.h"
#include "process.h"
#include "status.h"
#include "storage.h"

/* As the server would open it: in a container, a link's target is a path under its own root. */
static int open_as_server(const char *path)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	struct open_how how = {.flags = flags, .resolve = RESOLVE_IN_ROOT};
	char name[64], link[96], target[PATH_MAX] = "";
	int root, fd;

	snprintf(name, sizeof(name), "cwd/%s", path);
	snprintf(link, sizeof(link), "/proc/%d/%s", server.postmaster, name);
	if (!*path || readlink(link, target, sizeof(target) - 1) <= 0 || target[0] != '/')
		return open(link, flags);
	if ((root = open_of(server.postmaster, "root", O_PATH | O_DIRECTORY)) < 0)
		return -1;
	fd = syscall(SYS_openat2, root, target, &how, sizeof(how));
	close(root);
	return fd;
}

static bool find_root(const char *path, bool only_if_mounted)
{
	int fd = open_as_server(path);
	bool changed = fd >= 0 && storage_set_root(path, fd, only_if_mounted);

	if (fd >= 0)
		close(fd);
	return changed;
}

static bool find_tablespaces(bool anew)
{
	static struct timespec scanned;
	struct dirent *entry;
	struct stat status;
	bool changed = false;
	char path[64];
	DIR *links;

	snprintf(path, sizeof(path), "/proc/%d/cwd/pg_tblspc", server.postmaster);
	if (stat(path, &status) || (!anew && !memcmp(&status.st_mtim, &scanned, sizeof(scanned))))
		return false;
	if (time(NULL) != status.st_mtim.tv_sec) /* another change could follow within the same tick */
		scanned = status.st_mtim;
	/* A new access time would be a write to the disk being measured. */
	links = fdopendir(open(path, O_RDONLY | O_DIRECTORY | O_NOATIME | O_CLOEXEC));
	while (links && (entry = readdir(links))) {
		size_t digits = strspn(entry->d_name, "0123456789");

		if (!digits || digits > 10 || entry->d_name[digits])
			continue;
		snprintf(path, sizeof(path), "pg_tblspc/%.10s", entry->d_name);
		changed |= find_root(path, false);
	}
	if (links)
		closedir(links);
	return changed;
}

void directories_open(void)
{
	storage_open();
	if (!find_root("", false) || !find_root("pg_wal", false))
		fail("check that it is a whole data directory", "cannot open pg_wal in %s: %m", server.path);
	find_root("base", true);
	find_tablespaces(true);
}

bool directories_scan(bool started)
{
	bool changed = false;

	storage_forget_removed();
	if (started) {
		changed |= find_root("", false);
		changed |= find_root("pg_wal", false);
		changed |= find_root("base", true);
	}
	return (server.up && find_tablespaces(started)) || changed;
}
