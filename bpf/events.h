/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The records that cross from the kernel to the recorder, and the memory the two share.
 * Enumerations are stored in traces: add to them, and never renumber.
 */
#pragma once

#include <linux/types.h>

enum event_kind {
	EV_MARK = 1,
	EV_STATS = 2,
	EV_CALL = 3,
	EV_PENDING = 4,
	EV_REQUEST = 5,
	EV_BIO = 6,
	EV_SPAN = 7,
	EV_FILE = 8,
	EV_TASK = 9,
	EV_MERGE = 10,
	EV_SPLIT = 11,
	/* The kernel skipped a program that interrupted itself, so the kind is not known. */
	EV_SKIPPED = 12,
	EV_WAIT = 13,
	EV_KINDS,
};

enum mark {
	MARK_START = 1, /* a: flags, b: 1 for a restartpoint */
	MARK_WRITE = 2,
	MARK_SYNC = 3,
	MARK_CLEANUP = 4,
	MARK_END = 5, /* a: 1 if the server finished it */
	MARK_NAP = 6,
	MARK_LISTED = 7, /* a: buffers to write */
	/* The rest come from the patched server. */
	MARK_SORT_START = 8,
	MARK_SORT_DONE = 9,  /* a: buffers, b: 1 if sorted */
	MARK_BATCH = 10,     /* a: buffers, b: calls */
	MARK_NAP_START = 11, /* a: progress in thousandths */
	MARK_NAP_DONE = 12,
	MARK_WAL_CLEANUP_START = 13,
	MARK_WAL_CLEANUP_DONE = 14, /* a: removed, b: recycled */
};

enum call {
	CALL_NONE = 0,
	CALL_WRITE = 1,
	CALL_PWRITE = 2,
	CALL_PWRITEV = 3,
	CALL_SYNC_FILE_RANGE = 4,
	CALL_FSYNC = 5,
	CALL_FDATASYNC = 6,
	CALL_FALLOCATE = 7,
	CALL_MSYNC = 8,
	CALL_SYNCFS = 9,
	CALL_SYNC = 10,
	CALL_PAGE = 11,  /* no call: a folio became dirty outside any traced one, as through a mapping */
	CALL_ASYNC = 12, /* only as the sender of a bio: a direct write of libaio or io_uring */
	CALL_COPY = 13,  /* sendfile, splice or copy_file_range, only if storage failed it */
};

/*
 * What pwritev2 stands for. musl makes pwrite and pwritev with it, and they must not be told apart from
 * other C libraries' calls.
 */
#define CALL_OF_PWRITEV2(vectors, offset)                                                                    \
	((__s64)(offset) == -1 ? CALL_WRITE : (vectors) == 1 ? CALL_PWRITE : CALL_PWRITEV)
#define FLAGS_OF_PWRITEV2(flags) ((flags) & (2 /* RWF_DSYNC */ | 4 /* RWF_SYNC */) ? CALLFLAG_DSYNC : 0)

/* The low three bits are sync_file_range's own flags. */
enum call_flag {
	CALLFLAG_DSYNC = 8,
	CALLFLAG_DIRECT = 16,
	CALLFLAG_BEGAN_EARLIER = 32,
	CALLFLAG_URING = 64,
	CALLFLAG_AIO = 128,
	CALLFLAG_SUM = 256, /* quick writes of a scratch file, summed up. `offset` is their number */
};

enum role {
	ROLE_UNKNOWN = 0,
	ROLE_CHECKPOINTER = 1,
	ROLE_BGWRITER = 2,
	ROLE_WALWRITER = 3,
	ROLE_BACKEND = 4,
	ROLE_AUTOVACUUM = 5,
	ROLE_STARTUP = 6,
	ROLE_WALRECEIVER = 7,
	ROLE_AUXILIARY = 8,
	ROLE_KWORKER = 9,
	ROLE_JOURNAL = 10,
	ROLE_KERNEL = 11,
	ROLE_NEIGHBOUR = 12,
	ROLE_WRITER = 13, /* where no program is the target: it has written under a traced directory */
};

/* Whose data a file, bio or request holds. */
enum owner {
	OWNER_UNKNOWN = 0,
	OWNER_DATA = 1,
	OWNER_WAL = 2,
	OWNER_JOURNAL = 3,
	OWNER_METADATA = 4,
	OWNER_NEIGHBOUR = 5,
	OWNER_RECORDER = 6,
	OWNER_COPY = 7, /* sent down by a device such as dm-crypt, and already counted there */
};

/* Why a flusher ran. The kernel's own numbers move between releases. */
enum reason {
	REASON_NONE = 0,
	REASON_BACKGROUND = 1,
	REASON_PERIODIC = 2,
	REASON_SYNC = 3,
	REASON_RECLAIM = 4,
	REASON_FREE_SPACE = 5,
	REASON_OTHER = 6,
};

enum op {
	OP_READ = 0,
	OP_WRITE = 1,
	OP_FLUSH = 2,       /* the cache flush that the device sees */
	OP_EMPTY_FLUSH = 3, /* a caller's wait for one; diskstats counts it as a write */
	OP_DISCARD = 4,
	OP_ZEROES = 5,
	OP_OTHER = 6,
};

enum io_flag {
	IOFLAG_SYNC = 1,
	IOFLAG_META = 2,
	IOFLAG_FUA = 4,
	IOFLAG_PREFLUSH = 8,
	IOFLAG_ERROR = 16,
	IOFLAG_ISSUE_UNSEEN = 32,
	IOFLAG_OPEN = 64,        /* had not completed when the recording ended */
	IOFLAG_END_UNSEEN = 128, /* it completed, but no program ran for that */
};

enum span {
	SPAN_FLUSHER = 1, /* amount: pages written */
	SPAN_THROTTLE = 2,
	SPAN_COMMIT = 3,
	SPAN_LOG_FORCE = 4,
	SPAN_DIRTIED = 5, /* another program made a file dirty. amount: the file */
};

/* What the scheduler says of a task. */
enum status {
	STATUS_RUNNING = 0,
	STATUS_RUNNABLE = 1, /* waiting for a CPU */
	STATUS_ASLEEP = 2,
	STATUS_BLOCKED = 3, /* in uninterruptible sleep */
	STATUS_STOPPED = 4,
	STATUS_OVER_QUOTA = 5, /* its control group has used up its CPU time */
	STATUS_RECLAIMING = 6, /* it has to free memory before it can go on */
};

enum merge {
	MERGE_BACK = 0,
	MERGE_FRONT = 1,
	MERGE_REQUEST = 2,
};

/* Times are CLOCK_MONOTONIC nanoseconds, and sectors are 512 bytes from the start of the disk. */

struct mark_event {
	__u8 kind, what;
	__u16 sequence; /* counts the task's marks up to MARK_END, kept or not */
	__u32 tid;
	__u64 time;
	__u64 cpu; /* the task's CPU time so far */
	__s64 a, b;
};

/* PostgreSQL's CheckpointStats. What the five counts are depends on its major version. */
struct server_stats {
	__s64 start_us, write_us, sync_us, sync_end_us, end_us;
	__s32 buffers;
	__s32 counts[5];
	__u64 longest_us, sync_sum_us;
};

struct stats_event {
	__u8 kind, pad[3];
	__u32 tid;
	__u64 time;
	struct server_stats stats;
};

/* As EV_PENDING, the call had been running for `duration` and had not returned. */
struct call_event {
	__u8 kind, call, role, owner;
	__u32 tid;
	__u64 time, duration;
	__u64 file, offset;
	__u32 bytes;
	__s32 result;
	__s32 buffer; /* the shared buffer being written, or -1 */
	__u32 flags;
	/* Only for a writer's calls: its time off a CPU, and the part of that in which it was ready to run.
	 */
	__u32 waited_us, delay_us;
};

/* One extent of a bio: contiguous both on the disk and in its file. */
struct bio_event {
	__u8 kind, op, owner, flags;
	__u32 tid;
	__u64 time;
	__u64 sector;
	__u64 file, offset;
	__u32 bytes;
	__u8 disk, call, reason;
	__u8 continued : 1;   /* a further extent of the same bio */
	__u8 folio_shift : 7; /* log2 of the bytes in the bio's first folio, or 0 */
};

/* A merge of the I/O that starts at `sector`, or a split `bytes` into it. */
struct reshape_event {
	__u8 kind, op, disk, how;
	__u32 bytes;
	__u64 sector;
};

struct request_event {
	__u8 kind, op, disk, flags;
	__u32 bytes;
	__u64 time; /* of the last issue */
	__u64 duration;
	__u64 sector;
	__u32 requeues;
	/* Only while in flight. An entry that is kept stays in the map between uses, with a time of 0. */
	__u16 requeued, kept;
};

struct span_event {
	__u8 kind, what, reason, role;
	__u32 tid;
	__u64 time, duration;
	__u64 amount;
	__u32 root, pad;
};

#define PATH_DEPTH 64
#define NAME_SIZE 256
#define PATH_SIZE 4096

struct file_event {
	__u8 kind, depth, root, directory;
	__u32 dev;
	__u64 file, inode;
	__u32 generation, pad;
	char names[]; /* `depth` of them, innermost first, each ended by a zero */
};

struct task_event {
	__u8 kind, member, kernel, pad;
	__u32 tid, pid, parent;
	char comm[16], program[16];
	char title[128]; /* gives the role, and is never stored */
};

#define STACK_DEPTH 24
#define WATCH_SLOTS 8192
/* In a watched task's slot, besides its id: take its stack even if its sleep is interruptible. */
#define WATCH_STACK (1u << 31)

/* One task of the host, as the iterator found it. If `depth` is not 0, room for a whole stack follows. */
struct task_sample {
	__u32 tid, pid;
	__u32 local_pid; /* in the recorder's pid namespace */
	__u32 failures;
	__u8 member, kernel, status, depth;
	__u32 resident_pages; /* anonymous ones, of its whole process */
	__u32 call, pad;      /* the traced call that it is in */
	__u64 born, cpu, run_delay, switches;
	__u64 code_start;
	char comm[16]; /* of its process */
};

/* A watched task was woken. The stack is the waker's, and shows whether that was only interrupted. */
struct wake_event {
	__u32 tid, waker_tid, waker_pid;
	__u8 kernel, depth, pad[2];
	__u64 time;
	char comm[16];
	__u64 stack[STACK_DEPTH];
};

/* Set by the recorder from the kernel's BTF, before loading. */
struct kernel_facts {
	/* Block tracepoints once passed the request queue first. Each group dropped it in a commit of its
	 * own. */
	struct {
		__u8 queue, split, remap, request;
	} queue_first;
	__u16 was_queued;      /* the bio flag BIO_TRACE_COMPLETION */
	__u8 pause_is_seventh; /* balance_dirty_pages went from 12 arguments to 8 */
	__u8 page_shift;
	__u32 jiffy_ns;
};

#define MAX_ROOTS 64
#define MAX_DISKS 64
#define CALL_SLOTS 4096

enum root_index {
	ROOT_DATA = 0,
	ROOT_WAL = 1,
};

/* A traced directory. The recorder watches it with inotify, which keeps the addresses valid. */
struct root {
	__u64 inode, superblock, bdi;
	__u32 dev;
	__u32 upper; /* if not 0, the only disk on which its pages can be recognised */
};

struct disk {
	__u32 dev;
	__u16 bio_based;    /* it has no requests, so each bio stands for one */
	__u16 takes_copies; /* it lies below a traced device that copies pages */
};

/* What to trace. The recorder may append disks, and append or replace roots, while the programs run. */
struct scope {
	__u32 recording;
	__u32 epoch; /* files and tasks are announced again when this changes */
	__u32 root_count, disk_count;
	__u64 comm; /* the first 8 bytes of the server's */
	__u64 own_inode;
	__u64 began;
	/* Server variables, as distances from the start of its code; 0 if not found. */
	__s64 stats_at, error_context_at, descriptors_at;
	struct root roots[MAX_ROOTS];
	struct disk disks[MAX_DISKS];
};

/* Counted as /proc/diskstats counts, whether or not the ring had room. */
struct disk_totals {
	__u64 write_requests, write_bytes, write_merges, flushes;
};

/* The answer of the program that the recorder runs on a descriptor of its own. */
struct learned {
	struct root root;
	__u64 file;
};

struct recent_file {
	__u64 check, file;
};

struct task_times {
	__u64 switches, cpu, run_delay;
};

struct task_state {
	__u32 epoch;
	__u8 member, title, reason;
	__u8 phase; /* the mark that opened the phase of its checkpoint, or 0 */
	__u32 direct_sent, marks, failures;
	__u64 name; /* the first 8 bytes, when it was announced */
	struct task_times called_at;
	__u64 copying_to; /* a file's id */
	__u64 span_start;
	/* The last XFS log force, until its echo has come: its sequence, and a stamp of the filesystem and
	 * moment. */
	__u64 force_sequence, force_stamp;
	__s64 pages_left;
	__u64 descriptors, descriptors_proved; /* the server's array of them, and bytes known to be in it */
	struct call_event call;
};

/* A request of io_uring by its address, or one of libaio by its process and the address of its iocb. */
struct async_key {
	__u64 address;
	__u32 pid, pad;
};

/* Each task's quick writes of scratch files are summed up over periods of about an eighth of a second. */
#define SUM_PERIOD(time) ((__u32)((time) >> 27))
struct sum_key {
	__u64 file;
	__u32 tid, period;
};

/* A file id carries its owner in the low bits, so one number answers both questions. */
#define FILE_OWNER_BITS 3
/* Set in the one id that all of a process's scratch files share. */
#define FILE_SCRATCH (1ull << 62)
#define FILE_OWNER(file) ((file) & ((1 << FILE_OWNER_BITS) - 1))
