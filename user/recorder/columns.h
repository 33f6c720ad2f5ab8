/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Turn rows into the columns that a block stores. */
#pragma once

#include "rows.h"

/* The caller frees the result. */
void *encode_columns(const struct layout *layout, const void *rows, size_t count, size_t *size);
