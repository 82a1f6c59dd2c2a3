// SPDX-License-Identifier: BSD-2-Clause
/* What a job's lateness does to the findings of its ranks. late_rank.h judges who is late. */
#pragma once

#include "advice/rank_waiting.h"

/* Of the steady state: the least that mending a rank must gain. */
#define LATE_GAIN_PERCENT 3
/* The others have next to none of a line's time with one part in so many of the late rank's. */
#define LATE_OTHERS_RARITY 20

/* It takes the place of a finding of the same line that gains no more. */
void late_findings_add(const struct job_waiting *job, struct lateness *lateness,
		       struct assessment *late, struct gain gain);

/* Whether a rank that mostly waits is late at times, by a line other than the late rank's. */
bool late_findings_show_delays(const struct rank_waiting *member, uint32_t late_site);

/* Those that wait for the late rank keep only such findings. With none, they lose their savings. */
void late_findings_silence_others(const struct job_waiting *job, const struct rank_waiting *late,
				  struct savings *savings);
