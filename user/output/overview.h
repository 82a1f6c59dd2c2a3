// SPDX-License-Identifier: BSD-2-Clause
/* What a report leads with, for one process or a group of like ones. A char * is a new string. */
#pragma once

#include "output/output.h"
#include "output/programs.h"

struct finding_list {
	ARRAY(const struct finding *) findings;
};

/* "python train.py (pid 4121)", or "python train.py (8 ranks)". */
char *overview_name(const struct catalog *catalog, const struct rank_group *group);
/*
 * A member with the usual verdict. Of those that go each at its own pace, it is the one that the
 * first finding is about, or else the slowest.
 */
const struct process_total *overview_typical(const struct advice *advice,
					     const struct rank_group *group);
/* The member whose step is shown: the one that the others wait for, or else a typical one. */
const struct process_total *overview_shown(const struct advice *advice,
					   const struct rank_group *group);
/* What its percentages are of: "48 steps of 53.2 ms, after 1.23 s of start-up". NULL with none. */
char *overview_period(const struct output_context *context, const struct process_total *process);
/* The answer, its most important sentence first. Ranks are compared only if they ran together. */
void overview_verdicts(struct sentences *into, const struct output_context *context,
		       const struct rank_group *group, bool ran_together);
/* One sentence for each way in which some members differ from the one that is shown. */
void overview_remarks(struct sentences *into, const struct output_context *context,
		      const struct rank_group *group);
/* The plan of the member with the most to gain, and what only others have. */
struct finding_list overview_findings(const struct advice *advice, const struct rank_group *group);

/* A late rank's finding says whose it is by itself. */
static inline bool finding_is_of_job(const struct finding *finding)
{
	return finding->of->rank_time.ranks_replayed > 1;
}

static inline bool overview_names_rank(const struct rank_group *group,
				       const struct finding *finding)
{
	return group->members.count > 1 && !finding->lateness && !finding_is_of_job(finding);
}

/* What a finding of that list saves, as a new string. */
char *overview_gain(const struct advice *advice, const struct rank_group *group,
		    const struct finding *finding);

/* A constant to say in place of an empty plan; NULL after a crash, or if time was not divided. */
const char *overview_no_findings(const struct advice *advice, const struct rank_group *group);
