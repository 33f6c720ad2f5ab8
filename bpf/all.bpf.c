// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The programs are compiled as one, since libbpf 1.1 cannot link objects that call the same kernel function.
 */
#include "async.bpf.c"
#include "bios.bpf.c"
#include "calls.bpf.c"
#include "pages.bpf.c"
#include "postgres.bpf.c"
#include "requests.bpf.c"
#include "shared.bpf.c"
#include "waits.bpf.c"
#include "writeback.bpf.c"
