/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What kind of process a task is. */
#pragma once

#include "events.h"

enum role role_of_title(const char *title);
enum role role_of_task(const struct task_event *task);
