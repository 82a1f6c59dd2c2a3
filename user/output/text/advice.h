// SPDX-License-Identifier: BSD-2-Clause
/* The text report's title, verdict and findings, for one process or a group of like ones. */
#pragma once

#include "output/overview.h"
#include "output/page.h"

/* Prints at most `most`, says how many more there are, and frees them. */
void text_print_sentences(struct page *page, enum ink ink, struct sentences *sentences,
			  size_t most);

/* Prints nothing unless the job failed, after it had used CUDA. */
void text_print_failure(struct page *page, const struct summary *summary);

/* The title, the verdict, and at most so many remarks on members that differ. */
void text_advice_print_verdict(struct page *page, const struct output_context *context,
			       const struct rank_group *group, bool ran_together,
			       unsigned int remarks);
/* At most `most` findings, of which the first few are explained by their evidence. */
void text_advice_print_findings(struct page *page, const struct output_context *context,
				const struct rank_group *group, unsigned int most,
				unsigned int explained);
/* Of each other loop. It is weighty if it has a larger gain than any of the main one's. */
void text_advice_print_lesser_findings(struct page *page, const struct output_context *context,
				       const struct rank_group *group, unsigned int most,
				       unsigned int most_of_weighty);
