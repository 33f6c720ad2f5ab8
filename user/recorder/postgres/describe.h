/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What snapshots, samples and status lines say of the server. */
#pragma once

#include "util.h"

void describe_server(FILE *out);
void sample_server(FILE *out);
void print_server_ready(FILE *out);
void print_server_status(FILE *out, __u64 now);
