// SPDX-License-Identifier: BSD-2-Clause
/* What a reader must know before trusting a report's figures, as sentences. */
#pragma once

#include "analysis/ranks.h"

struct sentences {
	ARRAY(char *) list;
};

void sentences_add(struct sentences *sentences, const char *format, ...) PRINTF_LIKE(2);
void sentences_free(struct sentences *sentences);

/* One for processes that were killed, and one for each cause. Causes are counted for the whole
 * trace, which `of_whole` spells out. */
void warnings_of_losses(struct sentences *into, const struct summary *summary, bool of_whole);
/* Each caveat of these processes once, with the ones that it is about. */
void warnings_of_caveats(struct sentences *into, const struct catalog *catalog,
			 const struct rank_group *group);
/* Time that the trace did not see: before an attach, or between the periods recorded. */
void warnings_of_unseen_time(struct sentences *into, const struct catalog *catalog,
			     const struct rank_group *group);
/* A constant for a trace whose lines are not those of the calls; else NULL. */
const char *warning_of_lines(const struct catalog *catalog);
/* A constant if some graph's kernels could not be given their own lines; else NULL. */
const char *warning_of_graphs(const struct summary *summary);

uint64_t warnings_lost_by(const struct summary *summary, const struct rank_group *group);
/* "4.76 s, device times from CUPTI, nothing lost", as a new string. */
char *warnings_describe_trace(const struct summary *summary, const struct rank_group *group);
