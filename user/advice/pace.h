// SPDX-License-Identifier: BSD-2-Clause
/* How fast each of a group of like processes goes, and whether they hold each other to one pace. */
#pragma once

#include "advice/advice.h"
#include "analysis/ranks.h"

/* Its mean step without its two longest, which may be chance; 0 if it has no steps. */
uint64_t pace_ns(const struct assessment *assessment);

/* Whether each of several goes at its own pace, so that no one of them, nor their mean, is the
 * job's. */
bool pace_is_each_ones_own(const struct advice *advice, const struct rank_group *group);
