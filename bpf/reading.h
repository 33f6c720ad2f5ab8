/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * How kernel memory is read. The programs are built twice. Every kernel takes a helper call for each
 * field. With DIRECT_READS a field costs one load, which the kernel guards against faults just as well.
 * That needs bpf_rdonly_cast, and some kernels without it refuse even a call that is never reached.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#ifdef DIRECT_READS

extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym;

/* Any struct that begins with a 64-bit number would do. Read as that, even a pointer is a plain number. */
struct timespec64 {
	long long tv_sec;
} __attribute__((preserve_access_index));

static __always_inline long read_kernel(void *to, __u32 size, const void *from)
{
	volatile void *at = bpf_rdonly_cast(from, bpf_core_type_id_kernel(struct timespec64));
	__u64 value = size == 8   ? *(volatile __u64 *)at
	              : size == 4 ? *(volatile __u32 *)at
	              : size == 2 ? *(volatile __u16 *)at
	                          : *(volatile __u8 *)at;

	/* Both architectures are little-endian. */
	__builtin_memcpy(to, &value, size);
	return 0;
}

/* This is what BPF_CORE_READ calls for each step. No field that it is used on has over 8 bytes. */
#undef bpf_core_read
#define bpf_core_read(to, size, from)                                                                        \
	read_kernel(to, size, (const void *)__builtin_preserve_access_index(from))

#else
#define read_kernel bpf_probe_read_kernel
#endif
