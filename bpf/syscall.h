/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Programs on a system call, in both of the ways that they can be attached. The recorder loads one way.
 *
 * A tracepoint on any system call sends every call of every process down a slower path. fentry and fexit
 * cost only the call that they are on, but not every kernel allows them.
 */
#pragma once

#include "shared.h"

#ifdef __TARGET_ARCH_arm64
#define SYSCALL_PREFIX "__arm64_sys_"
#define ARGUMENTS_IN(from)                                                                                   \
	({                                                                                                   \
		struct user_pt_regs *r = (void *)(from);                                                     \
		(struct arguments){                                                                          \
		        {r->regs[0], r->regs[1], r->regs[2], r->regs[3], r->regs[4], r->regs[5]}};           \
	})
#else
#define SYSCALL_PREFIX "__x64_sys_"
#define ARGUMENTS_IN(from)                                                                                   \
	({                                                                                                   \
		struct pt_regs *r = (void *)(from);                                                          \
		(struct arguments){{r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9}};                          \
	})
#endif

/* The compiler reads only those that are used. A tracepoint's record has no room for the others. */
struct arguments {
	__u64 at[6];
};

/* Followed by the body of a function that takes the call's arguments as `arg`. */
#define ON_ENTRY(call)                                                                                       \
	static __always_inline int entering_##call(const __u64 *arg);                                        \
	SEC("tp/syscalls/sys_enter_" #call) int enter_##call(struct syscall_trace_enter *ctx)                \
	{                                                                                                    \
		struct arguments all = {{ctx->args[0], ctx->args[1], ctx->args[2], ctx->args[3],             \
		                         ctx->args[4], ctx->args[5]}};                                       \
		return PASS_ON(entering_##call(all.at));                                                     \
	}                                                                                                    \
	SEC("fentry/" SYSCALL_PREFIX #call) int fentry_##call(__u64 *ctx)                                    \
	{                                                                                                    \
		struct arguments all = ARGUMENTS_IN(ctx[0]);                                                 \
		entering_##call(all.at);                                                                     \
		return 0;                                                                                    \
	}                                                                                                    \
	static __always_inline int entering_##call(const __u64 *arg)

/* Passes the call's result to `function`. */
#define ON_EXIT(call, function)                                                                              \
	SEC("tp/syscalls/sys_exit_" #call) int exit_##call(struct syscall_trace_exit *ctx)                   \
	{                                                                                                    \
		return PASS_ON(function(ctx->ret));                                                          \
	}                                                                                                    \
	SEC("fexit/" SYSCALL_PREFIX #call) int fexit_##call(__u64 *ctx)                                      \
	{                                                                                                    \
		function(ctx[1]);                                                                            \
		return 0;                                                                                    \
	}
