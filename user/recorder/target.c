// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target.h"

const struct target *target;
