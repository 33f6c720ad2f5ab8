// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "disks.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/btrfs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "maps.h"
#include "probes.h"

#define MAX_STACK 8

struct search {
	struct disk_found *disks;
	size_t count, room;
	bool past_copies;
	struct volumes *volumes; /* or null */
};

/* The name of the whole disk that a sysfs link leads to, or to a partition of which. */
static bool whole_disk(const char *link, char name[static DISK_NAME_SIZE])
{
	char path[PATH_MAX];

	if (!realpath(link, path))
		return false;
	if (path_exists("%s/partition", path))
		*strrchr(path, '/') = 0;
	return snprintf(name, DISK_NAME_SIZE, "%s", strrchr(path, '/') + 1) < DISK_NAME_SIZE;
}

static bool copies_pages(const char *name)
{
	char uuid[16], level[16];

	read_text(uuid, sizeof(uuid), "/sys/block/%s/dm/uuid", name);
	read_text(level, sizeof(level), "/sys/block/%s/md/level", name);
	return !strncmp(uuid, "CRYPT-", 6) || !strcmp(level, "raid4") || !strcmp(level, "raid5") ||
	       !strcmp(level, "raid6");
}

/* The paths of an NVMe namespace are disks that sysfs shows without a number. */
static __u32 number_of(const char *name)
{
	unsigned int major, minor;
	char text[96];
	__u32 dev;
	int folder;

	read_text(text, sizeof(text), "/sys/block/%s/dev", name);
	if (sscanf(text, "%u:%u", &major, &minor) == 2)
		return major << 20 | minor;
	snprintf(text, sizeof(text), "/sys/block/%s", name);
	folder = open(text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return 0;
	dev = learn_disk(folder);
	close(folder);
	return dev;
}

static void descend(struct search *search, const char *link, int depth, bool raid);

static bool descend_into_each(struct search *search, const char *pattern, int depth, bool raid)
{
	glob_t links;

	if (depth >= MAX_STACK || glob(pattern, 0, NULL, &links))
		return false;
	for (size_t i = 0; i < links.gl_pathc; i++)
		descend(search, links.gl_pathv[i], depth + 1, raid);
	globfree(&links);
	return true;
}

static void descend(struct search *search, const char *link, int depth, bool raid)
{
	struct disk_found disk = {};
	unsigned int subsystem, space;
	char lower[96];

	if (!whole_disk(link, disk.name))
		return;
	disk.bio_based = !path_exists("/sys/block/%s/mq", disk.name);
	disk.copies = copies_pages(disk.name);
	disk.raid = raid || path_exists("/sys/block/%s/md", disk.name);
	if (sscanf(disk.name, "nvme%un%u", &subsystem, &space) == 2)
		snprintf(lower, sizeof(lower), "/sys/block/nvme%uc*n%u", subsystem, space);
	else
		snprintf(lower, sizeof(lower), "/sys/block/%s/slaves/*", disk.name);
	disk.dev = number_of(disk.name);
	if (disk.bio_based && (!disk.copies || search->past_copies) &&
	    descend_into_each(search, lower, depth, disk.raid)) {
		if (search->volumes && search->volumes->count < COUNT(search->volumes->devs))
			search->volumes->devs[search->volumes->count++] = disk.dev;
		return;
	}
	for (size_t i = 0; i < search->count; i++)
		if (search->disks[i].dev == disk.dev)
			return;
	if (disk.dev && search->count < search->room)
		search->disks[search->count++] = disk;
}

size_t disks_beneath(const struct disk_found *upper, struct disk_found *disks, size_t room)
{
	struct search search = {.disks = disks, .room = room, .past_copies = true};
	char link[96];

	snprintf(link, sizeof(link), "/sys/block/%s", upper->name);
	descend(&search, link, 0, false);
	return search.count;
}

size_t disks_under(int fd, __u32 dev, struct disk_found *disks, size_t room, struct volumes *volumes)
{
	struct search search = {.disks = disks, .room = room, .volumes = volumes};
	struct btrfs_ioctl_fs_info_args btrfs = {};
	char path[96], name[DISK_NAME_SIZE], *end = path;

	*volumes = (struct volumes){};
	if (dev >> 20) {
		snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", dev >> 20, dev & 0xfffff);
		if (whole_disk(path, name))
			snprintf(volumes->bdi, sizeof(volumes->bdi), "/sys/block/%s/bdi", name);
		descend(&search, path, 0, false);
	} else if (ioctl(fd, BTRFS_IOC_FS_INFO, &btrfs) == 0) {
		end += sprintf(end, "/sys/fs/btrfs/");
		for (int i = 0; i < BTRFS_FSID_SIZE; i++)
			end += sprintf(end, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x",
			               btrfs.fsid[i]);
		snprintf(volumes->bdi, sizeof(volumes->bdi), "%s/bdi", path);
		strcpy(end, "/devices/*");
		descend_into_each(&search, path, 0, false);
	}
	return search.count;
}

/* Its sector numbers say little about where the data lies. */
static bool is_virtual(const struct disk_found *disk)
{
	static const char *const makers[] = {"QEMU",           "VMware", "Virtual",        "VBOX",
	                                     "Amazon Elastic", "Google", "PersistentDisk", "nvme_card",
	                                     "Msft",           "MSFT"};
	char link[96], path[PATH_MAX], vendor[64], model[64];

	snprintf(link, sizeof(link), "/sys/block/%s", disk->name);
	if (!realpath(link, path) || strstr(path, "/virtio") || !strncmp(disk->name, "xvd", 3) ||
	    !strncmp(disk->name, "rbd", 3) ||
	    (strstr(path, "/virtual/") && !strstr(path, "/nvme-subsystem/")))
		return true;
	read_text(vendor, sizeof(vendor), "%s/device/vendor", link);
	read_text(model, sizeof(model), "%s/device/model", link);
	for (size_t i = 0; i < COUNT(makers); i++)
		if (strstr(vendor, makers[i]) || strstr(model, makers[i]))
			return true;
	return false;
}

void describe_disk(FILE *out, const struct disk_found *disk)
{
	static const char *const numbers[] = {"max_sectors_kb", "max_segments", "nr_requests",
	                                      "nomerges",       "wbt_lat_usec", "iostats"};
	char text[128], *chosen;

	json_text(out, "name", disk->name);
	json_flag(out, "bio_based", disk->bio_based);
	json_flag(out, "copies", disk->copies);
	json_flag(out, "raid", disk->raid);
	json_flag(out, "virtual", is_virtual(disk));
	json_flag(out, "rotational", read_number("/sys/block/%s/queue/rotational", disk->name));
	read_text(text, sizeof(text), "/sys/block/%s/queue/write_cache", disk->name);
	json_flag(out, "write_cache", *text ? !strcmp(text, "write back") : -1);
	read_text(text, sizeof(text), "/sys/block/%s/queue/scheduler", disk->name);
	chosen = strchr(text, '[');
	json_text(out, "scheduler", chosen ? strtok(chosen + 1, "]") : *text ? text : NULL);
	for (size_t i = 0; i < COUNT(numbers); i++)
		json_number(out, numbers[i], read_number("/sys/block/%s/queue/%s", disk->name, numbers[i]));
}
