// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Writes and syncs through io_uring and libaio. Each is recorded as a call, from submission to completion. */
#include "calls.h"

#include <linux/aio_abi.h>

/* The recorder scans this for requests that are taking long. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct async_key);
	__type(value, struct call_event);
} async_calls SEC(".maps");

static __always_inline void submit(struct async_key key, enum call what, struct file *file, __u64 offset,
                                   __u64 bytes, __u32 flags)
{
	__u64 id = traced_file(BPF_CORE_READ(file, f_inode));
	struct call_event call;

	if (!id || !writing_task())
		return;
	describe_call(&call, what, file, id, offset, bytes, flags);
	call.time = bpf_ktime_get_ns();
	if (bpf_map_update_elem(&async_calls, &key, &call, BPF_ANY))
		count_lost(EV_CALL);
}

static __always_inline void complete(struct async_key key, long result, bool awaited)
{
	struct call_event *call = bpf_map_lookup_elem(&async_calls, &key);

	if (!call)
		return;
	end_call(call, result);
	call->waited_us = awaited && any_writer ? in_microseconds(call->duration) : 0;
	emit(call, EV_CALL);
	bpf_map_delete_elem(&async_calls, &key);
}

/* The numbers of io_uring's interface. */
enum {
	URING_WRITEV = 2,
	URING_FSYNC = 3,
	URING_WRITE_FIXED = 5,
	URING_SYNC_FILE_RANGE = 8,
	URING_WRITE = 23,
	URING_WRITEV_FIXED = 61,
	URING_FIXED_FILE = 1,
	URING_SKIP_SUCCESS = 64,
	URING_DATASYNC = 1,
};

static __always_inline enum call call_of_opcode(struct io_kiocb *request)
{
	switch (BPF_CORE_READ(request, opcode)) {
	case URING_WRITE:
	case URING_WRITE_FIXED:
		return CALL_PWRITE;
	case URING_WRITEV:
	case URING_WRITEV_FIXED:
		return CALL_PWRITEV;
	case URING_FSYNC:
		return CALL_FSYNC;
	case URING_SYNC_FILE_RANGE:
		return CALL_SYNC_FILE_RANGE;
	default:
		return CALL_NONE;
	}
}

/* A request that posts no completion would seem to hang, so it is left to the page cache and the bios. */
static __always_inline int uring_submitted(struct io_kiocb *request)
{
	enum call what = call_of_opcode(request);
	struct async_key key = {.address = (__u64)request};
	struct io_sync *sync = (void *)request;
	struct io_rw *write = (void *)request;
	__u32 flags, fd, how;
	struct file *file;

	if (!what || (flags = request_flags(request)) & URING_SKIP_SUCCESS)
		return 0;
	fd = BPF_CORE_READ(request, cqe.fd);
	file = flags & URING_FIXED_FILE ? registered_file(BPF_CORE_READ(request, ctx), fd) : file_of_fd(fd);
	if (what <= CALL_PWRITEV) {
		submit(key, what, file, BPF_CORE_READ(write, kiocb.ki_pos),
		       what == CALL_PWRITE ? BPF_CORE_READ(write, len) : 0,
		       CALLFLAG_URING | FLAGS_OF_PWRITEV2(BPF_CORE_READ(write, flags)));
		return 0;
	}
	how = BPF_CORE_READ(sync, flags);
	if (what == CALL_FSYNC)
		submit(key, how & URING_DATASYNC ? CALL_FDATASYNC : what, file, 0, 0, CALLFLAG_URING);
	else
		submit(key, what, file, BPF_CORE_READ(sync, off), BPF_CORE_READ(sync, len),
		       CALLFLAG_URING | (how & 7));
	return 0;
}

SEC("tp_btf/io_uring_submit_req")
int on_uring_submit(__u64 *ctx)
{
	return uring_submitted((struct io_kiocb *)ctx[0]);
}

SEC("tp_btf/io_uring_submit_sqe")
int on_uring_submit_sqe(__u64 *ctx)
{
	return uring_submitted((struct io_kiocb *)ctx[0]);
}

SEC("tp_btf/io_uring_complete")
int on_uring_complete(__u64 *ctx)
{
	struct async_key key = {.address = ctx[1]};
	struct io_kiocb *request = (struct io_kiocb *)ctx[1];

	/* A completion that overflows its ring is not seen, and the request's memory is used again. */
	if (call_of_opcode(request))
		complete(key, BPF_CORE_READ(request, cqe.res), true);
	else if (bpf_map_lookup_elem(&async_calls, &key) && !bpf_map_delete_elem(&async_calls, &key))
		count_lost(EV_CALL);
	return 0;
}

/*
 * libaio has no tracepoints, so a request lasts from io_submit until io_getevents returns it. One that a
 * program takes from the ring itself is never seen to end, and is left to the page cache and the bios.
 */
#define MAX_BATCH 256

struct reaper {
	__u64 events, switches;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, struct reaper);
} reapers SEC(".maps");

static __always_inline struct async_key iocb_key(__u64 address)
{
	return (struct async_key){address, .pid = bpf_get_current_pid_tgid() >> 32};
}

/* Takes the address of the pointer to an iocb. */
__noinline int aio_submitted(__u64 slot)
{
	struct iocb iocb;
	enum call what;
	__u64 address;

	if (bpf_probe_read_user(&address, sizeof(address), (void *)slot) ||
	    bpf_probe_read_user(&iocb, sizeof(iocb), (void *)address))
		return 0;
	what = iocb.aio_lio_opcode == IOCB_CMD_PWRITE    ? CALL_PWRITE
	       : iocb.aio_lio_opcode == IOCB_CMD_PWRITEV ? CALL_PWRITEV
	       : iocb.aio_lio_opcode == IOCB_CMD_FSYNC   ? CALL_FSYNC
	       : iocb.aio_lio_opcode == IOCB_CMD_FDSYNC  ? CALL_FDATASYNC
	                                                 : CALL_NONE;
	/* The iocb's last use may have ended unseen. */
	struct async_key key = iocb_key(address);

	if (bpf_map_lookup_elem(&async_calls, &key))
		bpf_map_delete_elem(&async_calls, &key);
	if (what)
		submit(key, what, file_of_fd(iocb.aio_fildes), iocb.aio_offset,
		       what == CALL_PWRITE ? iocb.aio_nbytes : 0,
		       CALLFLAG_AIO | FLAGS_OF_PWRITEV2(iocb.aio_rw_flags));
	return 0;
}

__noinline int aio_reaped(__u64 address, __u32 awaited)
{
	struct io_event event;

	if (!bpf_probe_read_user(&event, sizeof(event), (void *)address))
		complete(iocb_key(event.obj), event.res, awaited);
	return 0;
}

/* What a batch has past the limit is counted as lost, if it is a writer's. */
static __always_inline void check_batch(long count)
{
	struct task_state *task = count > MAX_BATCH ? known_task() : NULL;

	if (task && task->member && scope.recording)
		__sync_fetch_and_add(&lost[EV_CALL], count - MAX_BATCH);
}

ON_ENTRY(io_submit)
{
	for (long i = 0; i < MAX_BATCH && i < (long)arg[1]; i++)
		aio_submitted(arg[2] + i * sizeof(__u64));
	check_batch(arg[1]);
	return 0;
}

ON_ENTRY(io_getevents)
{
	struct reaper reaper = {arg[3], times_so_far().switches};
	__u32 tid = current_tid();

	return bpf_map_update_elem(&reapers, &tid, &reaper, BPF_ANY);
}

/* If the call did not sleep, its requests had been done for some time, and nobody waited for them. */
static __always_inline int leave_getevents(long count)
{
	__u32 tid = current_tid(), awaited;
	struct reaper *reaper = bpf_map_lookup_elem(&reapers, &tid);

	if (!reaper)
		return 0;
	awaited = times_so_far().switches != reaper->switches;
	for (long i = 0; i < MAX_BATCH && i < count; i++)
		aio_reaped(reaper->events + i * sizeof(struct io_event), awaited);
	check_batch(count);
	return 0;
}

ON_EXIT(io_getevents, leave_getevents)
