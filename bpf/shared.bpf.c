// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which tasks and files belong to the target, and the announcement of their names. */
#include "shared.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct known_file {
	__u64 number, file;
	__u32 epoch, name;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, __u64); /* the inode's address */
	__type(value, struct known_file);
} files SEC(".maps");

/*
 * In front of that map, and with no lock: `check` is made of the whole key and the id, so an entry that
 * another CPU has half written matches nothing.
 */
#define RECENT_FILES 256
volatile struct recent_file recent_files[RECENT_FILES];

struct learned learned;

__noinline int root_on_filesystem(__u64 superblock)
{
	for (__u32 i = 0; i < MAX_ROOTS && i < scope.root_count; i++)
		if (scope.roots[i].superblock == superblock)
			return i;
	return -1;
}

__noinline int root_on_device(__u32 dev)
{
	for (__u32 i = 0; i < MAX_ROOTS && i < scope.root_count; i++)
		if (scope.roots[i].dev == dev)
			return i;
	return -1;
}

__noinline int root_of_directory(__u64 inode)
{
	for (__u32 i = 0; i < MAX_ROOTS && i < scope.root_count; i++)
		if (scope.roots[i].inode == inode)
			return i;
	return -1;
}

static __always_inline bool has_type(struct inode *inode, int type)
{
	return (BPF_CORE_READ(inode, i_mode) & S_IFMT) == type;
}

/* Most paths are short, and a ring's records must have a constant size. */
#define SHORT_PATH 64

static __always_inline bool send_name(struct inode *inode, __u64 file, int root, int depth, const __u32 room)
{
	struct file_event *e = bpf_ringbuf_reserve(&outline, sizeof(*e) + room + NAME_SIZE, 0);
	struct dentry *name = first_name(inode);
	__u64 used = 0;
	int level;

	if (!e) {
		count_lost(EV_FILE);
		return false;
	}
	e->kind = EV_FILE;
	e->root = root;
	e->directory = has_type(inode, S_IFDIR);
	e->dev = BPF_CORE_READ(inode, i_sb, s_dev);
	e->file = file;
	e->inode = BPF_CORE_READ(inode, i_ino);
	e->generation = BPF_CORE_READ(inode, i_generation);
	for (level = 0; level < PATH_DEPTH && level < depth; level++) {
		used += bpf_probe_read_kernel_str(e->names + (used & (room - 1)), NAME_SIZE,
		                                  BPF_CORE_READ(name, d_name.name));
		name = BPF_CORE_READ(name, d_parent);
	}
	e->depth = level;
	bpf_ringbuf_submit(e, wakeup_flag(&outline, OUTLINE_RING_SIZE));
	return true;
}

/* Returns false if it could not be sent, so that the next use of the file tries again. */
__noinline int announce_file(__u64 address, __u64 file, int root, int depth, __u32 length)
{
	if (!outline_has_room(EV_FILE))
		return false;
	if (length < SHORT_PATH)
		return send_name((struct inode *)address, file, root, depth, SHORT_PATH);
	return send_name((struct inode *)address, file, root, depth, PATH_SIZE);
}

static __always_inline volatile struct recent_file *recent_file(__u64 number)
{
	return &recent_files[number >> FILE_OWNER_BITS & (RECENT_FILES - 1)];
}

/* The address alone will not do: a freed inode's memory is soon another's. */
static __always_inline __u64 recent_key(__u64 address, __u64 number, __u32 epoch, __u32 name)
{
	return ((address ^ number) + ((__u64)name << 32 | epoch)) * 0x9e3779b97f4a7c15ull;
}

__noinline __u64 look_up_file(__u64 address, __u64 number, __u32 name_hash)
{
	struct inode *inode = (struct inode *)address;
	struct known_file *known = bpf_map_lookup_elem(&files, &address);
	struct known_file found = {.number = number, .epoch = scope.epoch, .name = name_hash};
	struct dentry *name, *parent;
	int root = -1, depth;
	__u32 length = 0;

	if (known && known->number != found.number)
		known = NULL;
	if (known && known->epoch == found.epoch && known->name == found.name) {
		found.file = known->file;
		recent_file(number)->check =
		        recent_key(address, number, found.epoch, found.name) ^ found.file;
		recent_file(number)->file = found.file;
		return found.file;
	}

	name = first_name(inode);
	if (!name)
		return known ? known->file : found.number | OWNER_UNKNOWN;
	for (depth = 0; depth <= PATH_DEPTH; depth++) {
		root = root_of_directory((__u64)BPF_CORE_READ(name, d_inode));
		parent = BPF_CORE_READ(name, d_parent);
		if (root >= 0 || parent == name)
			break;
		length += BPF_CORE_READ(name, d_name.len) + 1;
		name = parent;
	}
	if (root < 0)
		found.file = found.number | OWNER_NEIGHBOUR;
	else
		found.file = target_file_id(inode, found.number, root);
	if (root < 0 || announce_file(address, found.file, root, depth, length))
		bpf_map_update_elem(&files, &address, &found, BPF_ANY);
	return found.file;
}

/* The id of a file on one of the target's filesystems. Only the target's own files are ever named. */
__noinline __u64 identify_file(__u64 address)
{
	struct inode *inode = (struct inode *)address;
	__u64 number = file_number(BPF_CORE_READ(inode, i_sb, s_dev), BPF_CORE_READ(inode, i_ino),
	                           BPF_CORE_READ(inode, i_generation));
	struct dentry *name = first_name(inode);
	__u32 name_hash = BPF_CORE_READ(name, d_name.hash);
	__u64 file = recent_file(number)->file;

	if ((recent_file(number)->check ^ file) == recent_key(address, number, scope.epoch, name_hash))
		return file;
	return look_up_file(address, number, name_hash);
}

__noinline int add_task(__u32 tid)
{
	static const struct task_state new_task;

	return bpf_map_update_elem(&tasks, &tid, &new_task, BPF_NOEXIST);
}

/* A worker thread of io_uring writes and syncs on its program's behalf, without a call of its own. */
static __always_inline bool works_for_member(__u32 flags)
{
	__u32 pid = bpf_get_current_pid_tgid() >> 32;
	struct task_state *leader = flags & PF_IO_WORKER ? bpf_map_lookup_elem(&tasks, &pid) : NULL;

	return leader && leader->member;
}

/*
 * A target process is one with the target's name whose working directory is its first root.
 * Unlike a pid, that holds in any namespace and through restarts. With no target, it is one that `writes`.
 */
__noinline int announce_task(__u32 writes)
{
	struct task_struct *current = current_task(), *leader;
	__u32 tid = current_tid(), flags = BPF_CORE_READ(current, flags);
	enum title title = any_writer ? TITLE_NONE : current_title();
	struct task_state *task;
	struct task_event *e;
	bool member;

	if (flags & PF_EXITING) /* nothing would remove the entry */
		return 0;
	if (!known_task())
		add_task(tid);
	task = known_task();
	if (!task)
		return 0;
	if (any_writer)
		member = task->member || writes || works_for_member(flags);
	else
		member = title != TITLE_NONE && works_in_first_root(current);
	if (is_announced(task) && task->title == title && task->member == member)
		return 0;
	task->name = current_name();
	task->member = member;
	task->title = title;
	task->epoch = 0;

	if (!outline_has_room(EV_TASK))
		return 0;
	e = bpf_ringbuf_reserve(&outline, sizeof(*e), 0);
	if (!e) {
		count_lost(EV_TASK);
		return 0;
	}
	e->kind = EV_TASK;
	e->member = task->member;
	e->kernel = !!(flags & PF_KTHREAD);
	e->tid = tid;
	e->pid = bpf_get_current_pid_tgid() >> 32;
	bpf_get_current_comm(e->comm, sizeof(e->comm));
	e->parent = BPF_CORE_READ(current, real_parent, tgid);
	leader = BPF_CORE_READ(current, group_leader);
	BPF_CORE_READ_STR_INTO(&e->program, leader, comm);
	e->title[0] = 0;
	if (task->member && !any_writer)
		bpf_probe_read_user_str(e->title, sizeof(e->title),
		                        (char *)BPF_CORE_READ(current, mm, arg_start));
	bpf_ringbuf_submit(e, wakeup_flag(&outline, OUTLINE_RING_SIZE));
	task->epoch = scope.epoch;
	return 0;
}

/*
 * Never attached: the recorder runs it on a descriptor to learn what the kernel calls that file.
 * stat() cannot say, since btrfs and overlays report device numbers of their own.
 */
SEC("raw_tp")
int learn_file(struct bpf_raw_tracepoint_args *ctx)
{
	struct file *file = file_of_fd(ctx->args[0]);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct super_block *superblock = BPF_CORE_READ(inode, i_sb);

	learned.root.inode = (__u64)inode;
	learned.root.superblock = (__u64)superblock;
	learned.root.bdi = (__u64)BPF_CORE_READ(superblock, s_bdi);
	learned.root.dev = BPF_CORE_READ(superblock, s_dev);
	learned.file = ctx->args[1] ? identify_file((__u64)inode) : 0;
	return 0;
}

/* Run on a descriptor of /proc/PID. In a pid namespace, that is not the number which the programs see. */
SEC("raw_tp")
int learn_tid(struct bpf_raw_tracepoint_args *ctx)
{
	struct file *file = file_of_fd(ctx->args[0]);
	char *inode = (char *)BPF_CORE_READ(file, f_inode);
	struct proc_inode *folder = (void *)(inode - bpf_core_field_offset(struct proc_inode, vfs_inode));

	return BPF_CORE_READ(folder, pid, numbers[0].nr);
}
