/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel types that the programs read, cut to the fields used, and every difference between
 * kernels. CO-RE finds the real offsets at load time, so the build needs no kernel's BTF.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/magic.h>
#include <linux/types.h>
#include <stdbool.h>

#include <asm/ptrace.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "events.h"
#include "reading.h"

#define EIO 5
#define EBUSY 16
#define ENOSPC 28
#define EROFS 30
#define EDQUOT 122
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_MEMALLOC 0x800
#define PF_KTHREAD 0x200000
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_WAKING 0x200
#define MM_ANONPAGES 1
#define S_IFMT 0170000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define O_APPEND 02000
#define O_DSYNC 010000
#ifdef __TARGET_ARCH_arm64
#define O_DIRECT 0200000
#else
#define O_DIRECT 040000
#endif

#define BLOCK_EXT_MAJOR 259

#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1
#define REQ_OP_FLUSH 2
#define REQ_OP_DISCARD 3
#define REQ_OP_WRITE_ZEROES 9

enum req_flag_bits {
	__REQ_SYNC,
	__REQ_META,
	__REQ_IDLE,
	__REQ_FUA,
	__REQ_PREFLUSH,
};
#define REQ_FLAG(name) (1u << bpf_core_enum_value(enum req_flag_bits, __REQ_##name))

enum mq_rq_state {
	MQ_RQ_IDLE,
};

enum wb_reason {
	WB_REASON_BACKGROUND,
	WB_REASON_VMSCAN,
	WB_REASON_SYNC,
	WB_REASON_PERIODIC,
	WB_REASON_FS_FREE_SPACE,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node {
	struct hlist_node *next;
};
struct hlist_head {
	struct hlist_node *first;
};
struct qstr {
	__u32 hash, len;
	const unsigned char *name;
};
struct sb_writers {
	unsigned short frozen;
};
struct super_block {
	struct sb_writers s_writers;
	__u32 s_dev;
	unsigned long s_magic;
	struct backing_dev_info *s_bdi;
};
struct inode {
	unsigned short i_mode;
	struct super_block *i_sb;
	unsigned long i_ino;
	__u32 i_rdev;
	long long i_size;
	__u8 i_blkbits;
	__u32 i_generation;
	struct hlist_head i_dentry;
	void *i_private;
};
struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct hlist_node d_alias;
};
struct dentry___named_union {
	union {
		struct hlist_node d_alias;
	} d_u;
};
struct path {
	struct dentry *dentry;
};
struct file {
	struct inode *f_inode;
	unsigned int f_flags;
	long long f_pos;
};
struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};
struct files_struct {
	struct fdtable *fdt;
};
struct fs_struct {
	struct path pwd;
};
struct percpu_counter {
	__s64 count;
};
struct mm_struct {
	unsigned long start_code;
	unsigned long arg_start;
	struct percpu_counter rss_stat[MM_ANONPAGES + 1];
};
struct mm_rss_stat {
	struct {
		__s64 counter;
	} count[MM_ANONPAGES + 1];
};
struct mm_struct___atomic_counters {
	struct mm_rss_stat rss_stat;
};
struct cfs_rq {
	int throttle_count;
};
struct sched_entity {
	__u64 sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};
struct sched_info {
	unsigned long long run_delay;
};
struct task_struct___long_state {
	long state;
};
struct task_struct {
	unsigned int __state;
	unsigned int flags;
	int pid, tgid;
	bool throttled;
	__u64 start_time;
	struct sched_info sched_info;
	struct pid *thread_pid;
	char comm[16];
	struct sched_entity se;
	unsigned long nvcsw, nivcsw;
	struct task_struct *group_leader, *real_parent;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct files_struct *files;
};

struct upid {
	int nr;
};
struct pid {
	unsigned int level;
	struct upid numbers[1];
};
struct proc_inode {
	struct pid *pid;
	struct inode vfs_inode;
};

struct bpf_iter_meta {
	struct seq_file *seq;
	__u64 seq_num;
};
struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct address_space {
	struct inode *host;
};
struct page {
	struct address_space *mapping;
	unsigned long index;
	unsigned long compound_head;
	unsigned long compound_info;
	unsigned char compound_order;
};
struct folio {
	unsigned long index;
	unsigned long _flags_1;
	unsigned char _folio_order;
};

struct kernfs_node {
	void *priv;
};
struct kobject {
	const char *name;
};
struct device {
	struct kobject kobj;
};
struct hd_struct {
	struct device __dev;
};
struct gendisk___holding_part0 {
	struct hd_struct part0;
};
struct gendisk {
	int major;
	int first_minor;
};
struct block_device {
	struct gendisk *bd_disk;
	__u32 bd_dev;
	__u64 bd_start_sect;
	struct device bd_device;
};
struct bio_vec {
	struct page *bv_page;
	unsigned int bv_len;
	unsigned int bv_offset;
};
struct bvec_iter {
	__u64 bi_sector;
	unsigned int bi_size;
	unsigned int bi_idx;
	unsigned int bi_bvec_done;
	unsigned int bi_offset;
};
struct bio {
	struct block_device *bi_bdev;
	struct gendisk *bi_disk;
	__u8 bi_partno;
	unsigned int bi_opf;
	unsigned short bi_flags;
	__u8 bi_status;
	struct bvec_iter bi_iter;
	unsigned short bi_vcnt;
	struct bio_vec *bi_io_vec;
	void *bi_private;
};
struct request_queue {
	struct gendisk *disk;
};
struct request {
	struct request_queue *q;
	struct gendisk *rq_disk;
	unsigned int cmd_flags;
	unsigned int __data_len;
	__u64 __sector;
	__u64 start_time_ns;
	unsigned long deadline;
	enum mq_rq_state state;
	unsigned short nr_phys_segments;
};

struct vm_area_struct {
	unsigned long vm_start, vm_pgoff;
	struct file *vm_file;
};

struct kiocb {
	struct file *ki_filp;
	long long ki_pos;
};
struct iomap_dio {
	struct kiocb *iocb;
	long long size;
	struct {
		struct task_struct *waiter;
	} submit;
};

struct io_fixed_file {
	unsigned long file_ptr;
};
struct io_rsrc_node {
	unsigned long file_ptr;
};
struct io_rsrc_data {
	struct io_rsrc_node **nodes;
};
struct io_file_table {
	struct io_fixed_file *files;
	struct io_rsrc_data data;
};
struct io_ring_ctx {
	struct io_file_table file_table;
};
struct io_cqe {
	__s32 res;
	int fd;
};
struct io_kiocb {
	__u8 opcode;
	__u32 flags;
	struct io_cqe cqe;
	struct io_ring_ctx *ctx;
};
/* These two lie at the start of an io_kiocb. */
struct io_rw {
	struct kiocb kiocb;
	__u32 len;
	int flags;
};
struct io_sync {
	long long len, off;
	int flags;
};

struct bdi_writeback {
	struct backing_dev_info *bdi;
};
struct wb_writeback_work {
	long nr_pages;
	enum wb_reason reason;
};

/* Some kernels give classic tracepoints a longer common header, which moves what follows. */
struct trace_entry {
	unsigned short type;
};
struct syscall_trace_enter {
	unsigned long args[0];
};
struct syscall_trace_exit {
	long ret;
};

#pragma clang attribute pop

const volatile struct kernel_facts kernel = {};

/*
 * The verifier wants a constant offset into the context. The barriers keep the compiler from
 * folding the two loads into one at a computed address.
 */
#define EITHER_ARG(ctx, choose_second, first, second)                                                        \
	({                                                                                                   \
		__u64 chosen;                                                                                \
		if (choose_second) {                                                                         \
			chosen = (ctx)[second];                                                              \
			asm volatile("" : "+r"(chosen));                                                     \
		} else {                                                                                     \
			chosen = (ctx)[first];                                                               \
			asm volatile("" : "+r"(chosen) : : "memory");                                        \
		}                                                                                            \
		chosen;                                                                                      \
	})
#define BIO_ARG(ctx, group) ((struct bio *)EITHER_ARG(ctx, kernel.queue_first.group, 0, 1))
#define REQUEST_ARG(ctx) ((struct request *)EITHER_ARG(ctx, kernel.queue_first.request, 0, 1))

static __always_inline __u32 disk_number(struct gendisk *disk)
{
	return disk->major << 20 | disk->first_minor;
}

static __always_inline __u32 bio_disk_number(struct bio *bio)
{
	if (bpf_core_field_exists(bio->bi_bdev))
		return disk_number(bio->bi_bdev->bd_disk);
	return disk_number(bio->bi_disk);
}

/* 0 for a queue with no disk: a direct read through a null pointer gives 0 in BPF. */
static __always_inline __u32 request_disk_number(struct request *rq)
{
	if (bpf_core_field_exists(rq->rq_disk))
		return disk_number(rq->rq_disk);
	return disk_number(rq->q->disk);
}

/* The disk that a folder of /sys/block stands for. */
static __always_inline struct gendisk *disk_of_folder(struct inode *folder)
{
	struct kernfs_node *node = BPF_CORE_READ(folder, i_private);
	char *device = (char *)BPF_CORE_READ(node, priv) - bpf_core_field_offset(struct device, kobj);
	struct block_device *whole;

	if (bpf_core_type_exists(struct hd_struct))
		return (struct gendisk *)(device - bpf_core_field_offset(struct hd_struct, __dev) -
		                          bpf_core_field_offset(struct gendisk___holding_part0, part0));
	whole = (struct block_device *)(device - bpf_core_field_offset(struct block_device, bd_device));
	return BPF_CORE_READ(whole, bd_disk);
}

/* A bio that is sent to a partition is remapped once more, from that to the disk, unless it is empty. */
static __always_inline bool awaits_partition_remap(struct bio *bio, __u32 from)
{
	if (!bio->bi_iter.bi_size)
		return false;
	if (bpf_core_field_exists(bio->bi_bdev))
		return bio->bi_bdev->bd_start_sect && bio->bi_bdev->bd_dev != from;
	return bio->bi_partno && from >> 20 != bio_disk_number(bio) >> 20 && from >> 20 != BLOCK_EXT_MAJOR;
}

static __always_inline __u32 bio_bytes_into_vec(struct bio *bio)
{
	if (bpf_core_field_exists(bio->bi_iter.bi_bvec_done))
		return bio->bi_iter.bi_bvec_done;
	return bio->bi_iter.bi_offset;
}

static __always_inline struct page *head_page(struct page *page)
{
	unsigned long info, address = (unsigned long)page;

	if (bpf_core_field_exists(page->compound_head))
		info = BPF_CORE_READ(page, compound_head);
	else
		info = BPF_CORE_READ(page, compound_info);
	if (!(info & 1))
		return page;
	/* A tail holds its head's address, which is below its own, or a mask, which is above. */
	return (struct page *)(info <= address ? info - 1 : address & info);
}

static __always_inline unsigned long head_index(struct page *head)
{
	if (bpf_core_field_exists(head->index))
		return BPF_CORE_READ(head, index);
	return BPF_CORE_READ((struct folio *)head, index);
}

/* A large folio keeps its order in its second page, whose field has moved twice. */
static __always_inline __u8 head_order(struct page *head)
{
	struct page *second = (struct page *)((char *)head + bpf_core_type_size(struct page));
	struct folio *folio = (struct folio *)head;

	if (head_page(second) != head)
		return 0;
	if (bpf_core_field_exists(second->compound_order))
		return BPF_CORE_READ(second, compound_order);
	if (bpf_core_field_exists(folio->_folio_order))
		return BPF_CORE_READ(folio, _folio_order);
	return BPF_CORE_READ(folio, _flags_1);
}

/* Null if the name has been reclaimed. */
static __always_inline struct dentry *first_name(struct inode *inode)
{
	char *alias = (char *)BPF_CORE_READ(inode, i_dentry.first);

	if (!alias)
		return NULL;
	if (bpf_core_field_exists(struct dentry, d_alias))
		return (struct dentry *)(alias - bpf_core_field_offset(struct dentry, d_alias));
	return (struct dentry *)(alias - bpf_core_field_offset(struct dentry___named_union, d_u.d_alias));
}

static __always_inline __u32 sleep_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return BPF_CORE_READ(task, __state);
	return BPF_CORE_READ((struct task_struct___long_state *)task, state);
}

/* Newer kernels throttle each task as it returns to user space, and older ones its whole queue. */
static __always_inline bool is_over_quota(struct task_struct *task)
{
	struct cfs_rq *queue;

	if (bpf_core_field_exists(task->throttled))
		return BPF_CORE_READ(task, throttled);
	if (!bpf_core_field_exists(struct cfs_rq, throttle_count))
		return false;
	queue = BPF_CORE_READ(task, se.cfs_rq);
	return BPF_CORE_READ(queue, throttle_count) > 0;
}

static __always_inline __s64 anonymous_pages(struct mm_struct *mm)
{
	struct mm_struct___atomic_counters *older = (void *)mm;

	if (bpf_core_field_exists(mm->rss_stat[MM_ANONPAGES].count))
		return BPF_CORE_READ(mm, rss_stat[MM_ANONPAGES].count);
	if (bpf_core_field_exists(older->rss_stat.count[MM_ANONPAGES].counter))
		return BPF_CORE_READ(older, rss_stat.count[MM_ANONPAGES].counter);
	return 0;
}

/* The task's id in the pid namespace of `viewer`, which must be able to see it. */
static __always_inline __u32 id_as_seen_by(struct task_struct *viewer, struct task_struct *task)
{
	char *ids = (char *)BPF_CORE_READ(task, thread_pid) + bpf_core_field_offset(struct pid, numbers);
	struct upid *id =
	        (void *)(ids + BPF_CORE_READ(viewer, thread_pid, level) * bpf_core_type_size(struct upid));

	return BPF_CORE_READ(id, nr);
}

/* One of the files that are registered with a ring. The low bits of its pointer are flags. */
static __always_inline struct file *registered_file(struct io_ring_ctx *ring, __u32 index)
{
	struct io_fixed_file *fixed;
	struct io_rsrc_node *node = NULL;

	if (bpf_core_field_exists(ring->file_table.files)) {
		fixed = (void *)((char *)BPF_CORE_READ(ring, file_table.files) +
		                 index * bpf_core_type_size(struct io_fixed_file));
		return (struct file *)(BPF_CORE_READ(fixed, file_ptr) & ~7ul);
	}
	read_kernel(&node, sizeof(node), BPF_CORE_READ(ring, file_table.data.nodes) + index);
	return (struct file *)(BPF_CORE_READ(node, file_ptr) & ~7ul);
}

/* The field grew from 32 bits to 64. Both architectures are little-endian. */
static __always_inline __u32 request_flags(struct io_kiocb *request)
{
	__u32 flags = 0;

	read_kernel(&flags, sizeof(flags), (char *)request + bpf_core_field_offset(struct io_kiocb, flags));
	return flags;
}

/* The time for which it has been ready to run and had no CPU, or 0 if the kernel does not count that. */
static __always_inline __u64 run_delay(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? BPF_CORE_READ(task, sched_info.run_delay)
	                                                         : 0;
}
