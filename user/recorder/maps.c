// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "probes.h"
#include "probes.skel.h"
#include "status.h"

static _Atomic __u64 skipped;

__u32 run_program(const char *name, const void *arguments, size_t size)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = size);

	if (bpf_prog_test_run_opts(bpf_program__fd(program_named(name)), &run))
		fail("Linux 5.10 is the oldest that can be traced",
		     "the kernel would not run a BPF program: %m");
	return run.retval;
}

static __u32 ask(const char *program, __u64 first, __u64 second)
{
	return run_program(program, (__u64[]){first, second}, 2 * sizeof(__u64));
}

__u32 learn_disk(int folder)
{
	return ask("learn_disk", folder, 0);
}

struct learned learn_file(int fd, bool identify)
{
	ask("learn_file", fd, identify);
	return bpf->bss->learned;
}

void allow_wakeup(void)
{
	__atomic_store_n(&bpf->bss->may_wake, true, __ATOMIC_RELAXED);
}

int events_ring_fd(void)
{
	return bpf_map__fd(bpf->maps.events);
}

int outline_ring_fd(void)
{
	return bpf_map__fd(bpf->maps.outline);
}

int wakes_ring_fd(void)
{
	return bpf_map__fd(bpf->maps.wakes);
}

void watch_task(__u32 tid, bool stack)
{
	bpf->bss->watched[tid % WATCH_SLOTS] = stack ? tid | WATCH_STACK : tid;
}

void set_unnamed(const __u64 *stack, size_t depth)
{
	memcpy(memset(bpf->bss->unnamed, 0, sizeof(bpf->bss->unnamed)), stack, depth * sizeof(*stack));
}

static __u64 times_skipped(const struct bpf_program *program)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	if (!bpf_program__autoload(program) || bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
		return 0;
	return info.recursion_misses;
}

/* Counts no further than `most`. */
static __u64 bios_in_flight(__u64 most)
{
	int map = bpf_map__fd(bpf->maps.in_flight);
	__u64 key, *previous = NULL, count = 0;
	struct request_event e;

	for (__u32 left = bpf_map__max_entries(bpf->maps.in_flight); count < most; previous = &key) {
		if (!left--)
			return most;
		if (bpf_map_get_next_key(map, previous, &key))
			break;
		if (!bpf_map_lookup_elem(map, &key, &e) && e.time &&
		    scope->disks[e.disk % MAX_DISKS].bio_based)
			count++;
	}
	return count;
}

/*
 * Those two programs run for every volume of the host, traced or not. A completion that both missed on a
 * traced one has left an entry behind, which is either still there or has since been replaced.
 */
static __u64 bio_completions_missed(void)
{
	static __u64 skips_before, replaced_before, missed;
	__u64 replaced_now = __atomic_load_n(&bpf->bss->bios_replaced, __ATOMIC_RELAXED);
	__u64 skips =
	        MIN(times_skipped(bpf->progs.on_bio_complete), times_skipped(bpf->progs.on_bio_complete_too));

	if (skips > skips_before) {
		__u64 fresh = skips - skips_before, left_behind = bios_in_flight(fresh);

		left_behind += __atomic_load_n(&bpf->bss->bios_replaced, __ATOMIC_RELAXED) - replaced_before;
		missed += left_behind < fresh ? left_behind : fresh;
		skips_before = skips;
	}
	replaced_before = replaced_now;
	return missed;
}

void count_skipped(void)
{
	__u64 sum = bio_completions_missed();
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
	{
		if (program != bpf->progs.on_bio_complete && program != bpf->progs.on_bio_complete_too)
			sum += times_skipped(program);
	}
	if (sum > skipped)
		skipped = sum;
}

__u64 kernel_losses(enum event_kind kind)
{
	return kind == EV_SKIPPED ? skipped : __atomic_load_n(&bpf->bss->lost[kind], __ATOMIC_RELAXED);
}

struct disk_totals kernel_totals(int disk)
{
	return bpf->bss->totals[disk];
}

bool running_call(int slot, struct call_event *call)
{
	const struct call_event *shared = &bpf->bss->running_calls[slot];

	if (__atomic_load_n(&shared->call, __ATOMIC_ACQUIRE) == CALL_NONE)
		return false;
	*call = *shared;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return call->call != CALL_NONE && !memcmp(call, shared, sizeof(*call));
}

/* From a key that is gone the kernel starts again, so a busy map is walked for a bounded time only. */
bool next_uring_call(struct async_walk *walk, struct call_event *call)
{
	int map = bpf_map__fd(bpf->maps.async_calls);

	while (walk->steps < CALL_SLOTS &&
	       !bpf_map_get_next_key(map, walk->steps++ ? &walk->key : NULL, &walk->key))
		if (!bpf_map_lookup_elem(map, &walk->key, call) && call->flags & CALLFLAG_URING)
			return true;
	return false;
}

void take_sums(__u64 until, void (*visit)(struct call_event *))
{
	int map = bpf_map__fd(bpf->maps.sums);
	struct call_event sum;
	struct sum_key key, next;
	bool more = !bpf_map_get_next_key(map, NULL, &next);

	/* From a key that is gone the kernel starts again, so the next is found before this one is taken. */
	while (more) {
		key = next;
		more = !bpf_map_get_next_key(map, &key, &next);
		if ((__s32)(SUM_PERIOD(until) - key.period) > 0 && !bpf_map_lookup_elem(map, &key, &sum) &&
		    !bpf_map_delete_elem(map, &key))
			visit(&sum);
	}
}

/* False if that entry holds no request. Taking it out means that none comes twice when a walk restarts. */
static bool take_in_flight(int map, __u64 key, struct request_event *request)
{
	bool idle = ask("is_idle", key, 0);

	if (bpf_map_lookup_elem(map, &key, request) || bpf_map_delete_elem(map, &key) || !request->time)
		return false;
	if (idle && !request->requeued && !scope->disks[request->disk % MAX_DISKS].bio_based)
		request->flags |= IOFLAG_END_UNSEEN;
	return true;
}

void for_each_in_flight(void (*visit)(struct request_event *))
{
	int map = bpf_map__fd(bpf->maps.in_flight);
	struct request_event request;
	__u64 key, next;
	bool more = !bpf_map_get_next_key(map, NULL, &next);

	/* From a key that is gone the kernel starts again, so the next is found before this one is taken. */
	for (__u32 left = bpf_map__max_entries(bpf->maps.in_flight); more && left; left--) {
		key = next;
		more = !bpf_map_get_next_key(map, &key, &next);
		if (take_in_flight(map, key, &request))
			visit(&request);
	}
}
