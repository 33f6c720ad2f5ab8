/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The block devices under a filesystem, from sysfs. */
#pragma once

#include "util.h"

#define DISK_NAME_SIZE 32

struct disk_found {
	char name[DISK_NAME_SIZE];
	__u32 dev; /* as the kernel encodes it */
	bool bio_based, raid;
	bool copies; /* it sends other pages down than it was given, so the devices below are not traced */
};

/* What lies between a filesystem and its disks. */
struct volumes {
	char bdi[128];  /* the sysfs folder of the filesystem's writeback limits, or "" */
	__u32 devs[16]; /* LVM, md and the like, on which a cgroup's quota may be set */
	size_t count;
};

/*
 * Stores the disks that hold an open file, whose superblock has the device number `dev`, and
 * returns how many.
 */
size_t disks_under(int fd, __u32 dev, struct disk_found *disks, size_t room, struct volumes *volumes);
/* Stores the disks at the very bottom of a device, and returns how many. */
size_t disks_beneath(const struct disk_found *upper, struct disk_found *disks, size_t room);
/* Prints the members that describe a disk. */
void describe_disk(FILE *out, const struct disk_found *disk);
