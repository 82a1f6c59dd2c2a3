// SPDX-License-Identifier: BSD-2-Clause
/* The advice in words, the same in every output. A char * is a new string. */
#pragma once

#include "advice/advice.h"

struct phrase {
	char text[96];
};

/* A site within a sentence: "train.py:41 in step()". For a library's line, the user's that called
 * it. */
char *phrase_place(const struct catalog *catalog, uint32_t site);
/* "33% of a step"; with no loop, "33% of the 12.5 ms analysed". */
struct phrase phrase_share(const struct assessment *assessment, uint64_t ns);
/* " to the host", or "". */
const char *phrase_whither(enum copy_direction direction);

/* "held up by syncs". */
const char *phrase_bound(enum bound bound);
/* Whether the sentence below names an idle cause in the place of the bound. */
bool phrase_leads_with_idle_cause(const struct assessment *assessment);
/* One sentence. */
char *phrase_verdict(const struct catalog *catalog, const struct assessment *assessment);

/* What to do, in one imperative line. */
char *phrase_title(const struct finding *finding);
/* Its saving in the plan: "saves about 480 us a step (6%)". */
char *phrase_gain(const struct finding *finding);
/* The same, under a title with the step of `shown`. If its own differs, that is `whose` step. */
char *phrase_gain_under(const struct finding *finding, const struct assessment *shown,
			const char *whose);
char *phrase_evidence(const struct catalog *catalog, const struct finding *finding);
const char *phrase_remedy(const struct finding *finding);
