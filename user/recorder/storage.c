// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "storage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "disks.h"
#include "kernel_types.h"
#include "maps.h"
#include "probes.h"
#include "status.h"

struct directory {
	char *path; /* as the trace names it */
	struct volumes volumes;
	const char *filesystem;
	bool large_blocks;
	__u32 dev;
	int watch;
	__u64 disks; /* a bit for each */
};

static struct directory directories[MAX_ROOTS];
static struct disk_found disks[MAX_DISKS];
/* A watch keeps a directory's inode in memory as a descriptor would, but lets its filesystem be unmounted. */
static int watches;
static const struct root gone = {.inode = ~0ull, .superblock = ~0ull, .bdi = ~0ull, .dev = ~0u};

static const char *filesystem_of(int fd)
{
	static const struct {
		__u32 magic;
		const char *name;
	} names[] = {
	        {0xef53, "ext4"},     {0x58465342, "xfs"}, {0x9123683e, "btrfs"}, {0x01021994, "tmpfs"},
	        {0x6969, "nfs"},      {0x2fc12fc1, "zfs"}, {0xf2f52010, "f2fs"},  {0x794c7630, "overlay"},
	        {0x65735546, "fuse"}, {0x01021997, "9p"},  {0x00c36400, "ceph"},
	};
	struct statfs found;

	for (size_t i = 0; i < COUNT(names) && !fstatfs(fd, &found); i++)
		if (names[i].magic == (__u32)found.f_type)
			return names[i].name;
	return NULL;
}

/* A filesystem writes whole blocks. Where memory pages are large, a block can be as large. */
static bool has_large_blocks(int fd)
{
	struct statfs found;

	return !fstatfs(fd, &found) && found.f_bsize > 4096;
}

static __u32 disk_index(__u32 dev)
{
	__u32 i = 0;

	while (i < scope->disk_count && disks[i].dev != dev)
		i++;
	return i;
}

/* An entry is filled before the count shows it to the running programs. */
static void add_disks(struct directory *directory, struct root *root, int fd)
{
	struct disk_found found[MAX_DISKS];
	size_t count = disks_under(fd, root->dev, found, COUNT(found), &directory->volumes);

	for (size_t i = 0; i < count; i++) {
		__u32 index = disk_index(found[i].dev);

		if (index == MAX_DISKS) {
			probe_missing("disks beyond the 64th");
			continue;
		}
		directory->disks |= 1ull << index;
		if (index < scope->disk_count)
			continue;
		disks[index] = found[i];
		scope->disks[index] = (struct disk){.dev = found[i].dev, .bio_based = found[i].bio_based};
		__atomic_store_n(&scope->disk_count, index + 1, __ATOMIC_RELEASE);
	}
	root->upper = count == 1 && found[0].copies ? found[0].dev : 0;
}

static void mark_takers_of_copies(void)
{
	struct disk_found found[MAX_DISKS];

	for (__u32 upper = 0; upper < scope->disk_count; upper++) {
		size_t count = disks[upper].copies ? disks_beneath(&disks[upper], found, COUNT(found)) : 0;

		for (size_t i = 0; i < count; i++) {
			__u32 lower = disk_index(found[i].dev);

			if (lower != upper && lower < scope->disk_count)
				scope->disks[lower].takes_copies = true;
		}
	}
}

static int watch(int fd)
{
	char link[32];
	int added;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	added = inotify_add_watch(watches, link, IN_DELETE_SELF);
	if (added < 0)
		fail("raise fs.inotify.max_user_watches", "cannot watch a traced directory: %m");
	return added;
}

/* The kernel ends the watch of a directory that is deleted or unmounted, and then reuses its addresses. */
void storage_forget_removed(void)
{
	struct inotify_event event;

	while (read(watches, &event, sizeof(event)) > 0)
		for (__u32 i = 0; i < scope->root_count; i++)
			if (directories[i].watch == event.wd)
				scope->roots[i] = gone;
}

/* A path keeps its index, by which the trace's files and spans name it. */
bool storage_set_root(const char *path, int fd, bool only_if_mounted)
{
	struct root root = learn_file(fd, false).root;
	__u32 index = scope->root_count;
	struct directory *directory;

	for (__u32 i = 0; i < scope->root_count; i++)
		if (!strcmp(directories[i].path, path))
			index = i;
	if (index < scope->root_count && scope->roots[index].inode == root.inode)
		return false;
	if (index == scope->root_count && only_if_mounted &&
	    root.superblock == scope->roots[ROOT_DATA].superblock)
		return false;
	if (index == MAX_ROOTS) {
		probe_missing("tablespaces beyond the 62nd");
		return false;
	}
	/* A directory that was moved keeps its old watch too, which only keeps an inode in memory. */
	directory = &directories[index];
	*directory = (struct directory){.path = directory->path ?: strcpy(allocate(strlen(path) + 1), path),
	                                .filesystem = filesystem_of(fd),
	                                .large_blocks = has_large_blocks(fd),
	                                .dev = root.dev,
	                                .watch = watch(fd)};
	add_disks(directory, &root, fd);
	mark_takers_of_copies();
	scope->roots[index] = root;
	if (index == scope->root_count)
		__atomic_store_n(&scope->root_count, index + 1, __ATOMIC_RELEASE);
	/* Tasks and files are sorted anew. */
	__atomic_add_fetch(&scope->epoch, 1, __ATOMIC_RELEASE);
	return true;
}

void storage_open(void)
{
	watches = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (watches < 0)
		fail("raise fs.inotify.max_user_instances", "cannot watch the traced directories: %m");
}

bool storage_could_be_unmounted(int fd)
{
	__u32 dev = learn_file(fd, false).root.dev;
	int top = open("/", O_PATH | O_CLOEXEC);
	bool ours = learn_file(top, false).root.dev == dev, theirs = false;

	close(top);
	for (__u32 i = 0; i < scope->root_count; i++)
		theirs |= directories[i].dev == dev;
	return theirs && !ours;
}

bool storage_mark_output(int fd)
{
	struct root own = learn_file(fd, false).root;
	struct disk_found found[MAX_DISKS];
	struct volumes volumes;
	size_t count = disks_under(fd, own.dev, found, COUNT(found), &volumes);
	bool shared = false;

	scope->own_inode = own.inode;
	for (size_t i = 0; i < count; i++)
		shared |= disk_index(found[i].dev) < scope->disk_count;
	return shared;
}

bool storage_needs(const char *probe)
{
	const char *filesystem = !strncmp(probe, "jbd2_", 5)  ? "ext4"
	                         : !strncmp(probe, "xfs_", 4) ? "xfs"
	                                                      : NULL;

	if (!filesystem || !scope->root_count)
		return true;
	for (__u32 i = 0; i < scope->root_count; i++)
		if (directories[i].filesystem && !strcmp(directories[i].filesystem, filesystem))
			return true;
	return false;
}

static void print_array(FILE *out, __u32 count, void (*print)(FILE *, __u32))
{
	putc('[', out);
	for (__u32 i = 0; i < count; i++) {
		fputs(i ? "," : "", out);
		print(out, i);
	}
	putc(']', out);
}

static void print_root(FILE *out, __u32 index)
{
	static const char *const limits[] = {"max_bytes", "max_ratio", "strict_limit"};
	const struct directory *directory = &directories[index];
	const char *comma = "", *bdi = directory->volumes.bdi;

	fputs("{\"disks\":[", out);
	for (int i = 0; i < MAX_DISKS; i++) {
		if (directory->disks >> i & 1) {
			fprintf(out, "%s%d", comma, i);
			comma = ",";
		}
	}
	fputs("],\"volumes\":[", out);
	for (size_t i = 0; i < directory->volumes.count; i++)
		fprintf(out, "%s%u", i ? "," : "", directory->volumes.devs[i]);
	putc(']', out);
	json_text(out, "path", directory->path);
	json_text(out, "filesystem", directory->filesystem);
	json_flag(out, "whole_folios", directory->large_blocks || writes_whole_folios(directory->filesystem));
	json_number(out, "dev", directory->dev);
	for (size_t i = 0; i < COUNT(limits); i++)
		json_number(out, limits[i], *bdi ? read_number("%s/%s", bdi, limits[i]) : -1);
	putc('}', out);
}

static void print_disk(FILE *out, __u32 index)
{
	fprintf(out, "{\"dev\":%u", disks[index].dev);
	describe_disk(out, &disks[index]);
	putc('}', out);
}

static void print_disk_name(FILE *out, __u32 index)
{
	json_string(out, disks[index].name);
}

static void print_counters(FILE *out, __u32 index)
{
	char text[512], *rest = NULL;
	const char *comma = "";

	read_text(text, sizeof(text), "/sys/block/%s/stat", disks[index].name);
	putc('[', out);
	for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest), comma = ",")
		fprintf(out, "%s%s", comma, word);
	putc(']', out);
}

static void print_totals(FILE *out, __u32 index)
{
	struct disk_totals t = kernel_totals(index);

	fprintf(out, "[%llu,%llu,%llu,%llu]", t.write_requests, t.write_bytes, t.write_merges, t.flushes);
}

void print_roots(FILE *out)
{
	print_array(out, scope->root_count, print_root);
}

void print_disks(FILE *out)
{
	print_array(out, scope->disk_count, print_disk);
}

void print_disk_names(FILE *out)
{
	print_array(out, scope->disk_count, print_disk_name);
}

void print_diskstats(FILE *out)
{
	print_array(out, scope->disk_count, print_counters);
}

void print_disk_totals(FILE *out)
{
	print_array(out, scope->disk_count, print_totals);
}
