// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "rows.h"

/* clang-format off */
#define FIELD(field) (((ROW *)0)->field)
#define NAMED(name, field) {name, offsetof(ROW, field), sizeof(FIELD(field)), (typeof(FIELD(field)))-1 < 1}
#define COLUMN(field) NAMED(#field, field)

#define ROW struct call_event
static const struct column call[] = {
	COLUMN(time), COLUMN(duration), COLUMN(tid), COLUMN(role), COLUMN(call), COLUMN(owner), COLUMN(file),
	COLUMN(offset), COLUMN(bytes), COLUMN(result), COLUMN(buffer), COLUMN(flags), COLUMN(waited_us),
	COLUMN(delay_us), {},
};
#undef ROW

#define ROW struct request_row
static const struct column request[] = {
	COLUMN(serial), COLUMN(time), COLUMN(duration), COLUMN(queued), COLUMN(disk), COLUMN(op),
	COLUMN(flags), COLUMN(sector), COLUMN(bytes), COLUMN(owner), COLUMN(file), COLUMN(tid), COLUMN(role),
	COLUMN(call), COLUMN(reason), COLUMN(bios), COLUMN(back_merges), COLUMN(front_merges),
	COLUMN(request_merges), COLUMN(splits), COLUMN(requeues), {},
};
#undef ROW

#define ROW struct piece_row
static const struct column piece[] = {
	COLUMN(request), COLUMN(time), COLUMN(file), COLUMN(offset), COLUMN(bytes), COLUMN(disk),
	COLUMN(sector), COLUMN(starts_bio), COLUMN(tid), COLUMN(role), COLUMN(call), COLUMN(reason),
	COLUMN(folio_shift), {},
};
#undef ROW

#define ROW struct span_event
static const struct column span[] = {
	COLUMN(time), COLUMN(duration), COLUMN(what), COLUMN(tid), COLUMN(role), COLUMN(reason),
	COLUMN(amount), COLUMN(root), {},
};
#undef ROW

#define ROW struct loss_row
static const struct column loss[] = {COLUMN(time), COLUMN(duration), COLUMN(kind), COLUMN(count), {}};
#undef ROW

#define ROW struct stats_event
#define STAT(field) NAMED(#field, stats.field)
static const struct column stats[] = {
	COLUMN(time), COLUMN(tid), STAT(start_us), STAT(write_us), STAT(sync_us), STAT(sync_end_us),
	STAT(end_us), STAT(buffers), NAMED("count0", stats.counts[0]), NAMED("count1", stats.counts[1]),
	NAMED("count2", stats.counts[2]), NAMED("count3", stats.counts[3]), NAMED("count4", stats.counts[4]),
	STAT(longest_us), STAT(sync_sum_us), {},
};
#undef ROW

#define ROW struct mark_event
static const struct column mark[] = {
	COLUMN(time), COLUMN(what), COLUMN(tid), COLUMN(cpu), COLUMN(a), COLUMN(b), COLUMN(sequence), {},
};
#undef ROW

#define ROW struct wait_row
static const struct column wait[] = {
	COLUMN(time), COLUMN(duration), COLUMN(pid), COLUMN(who), COLUMN(status), COLUMN(event), COLUMN(stuck),
	COLUMN(stack), COLUMN(query), COLUMN(blocker), COLUMN(database), COLUMN(relation), {},
};
#undef ROW

#define ROW struct wake_row
static const struct column wake[] = {
	COLUMN(time), COLUMN(duration), COLUMN(pid), COLUMN(waker), COLUMN(who), {},
};
#undef ROW

#define ROW struct usage_row
static const struct column usage[] = {
	COLUMN(time), COLUMN(duration), COLUMN(pid), COLUMN(who), COLUMN(cpu_us), COLUMN(resident), COLUMN(wal),
	COLUMN(images), COLUMN(run_delay_us), {},
};
#undef ROW

#define ROW struct work_row
static const struct column work[] = {
	COLUMN(time), COLUMN(duration), COLUMN(who), COLUMN(cpu_us), COLUMN(steps), COLUMN(failures),
	COLUMN(sessions), {},
};
#undef ROW
/* clang-format on */

const struct layout layouts[BLOCK_KINDS] = {
        [BLOCK_CALL] = {sizeof(struct call_event), EV_CALL, call},
        [BLOCK_PENDING] = {sizeof(struct call_event), EV_PENDING, call},
        [BLOCK_REQUEST] = {sizeof(struct request_row), EV_REQUEST, request},
        [BLOCK_PIECE] = {sizeof(struct piece_row), EV_BIO, piece},
        [BLOCK_SPAN] = {sizeof(struct span_event), EV_SPAN, span},
        [BLOCK_LOSS] = {sizeof(struct loss_row), 0, loss},
        [BLOCK_STATS] = {sizeof(struct stats_event), EV_STATS, stats},
        [BLOCK_MARK] = {sizeof(struct mark_event), EV_MARK, mark},
        [BLOCK_WAIT] = {sizeof(struct wait_row), EV_WAIT, wait},
        [BLOCK_WAKE] = {sizeof(struct wake_row), EV_WAIT, wake},
        [BLOCK_USAGE] = {sizeof(struct usage_row), EV_WAIT, usage},
        [BLOCK_WORK] = {sizeof(struct work_row), EV_WAIT, work},
};
