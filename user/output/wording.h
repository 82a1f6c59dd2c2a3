// SPDX-License-Identifier: BSD-2-Clause
/* Phrases that several outputs share. Each returns a new string. */
#pragma once

#include "analysis/breakdown.h"
#include "base/units.h"

/* "train.py:41" or "cell 7:3"; "" for an operator or a range. */
char *wording_location(const struct catalog *catalog, const struct site *site);
/* "train.py:41 main", or an operator's or a range's name. */
char *wording_site(const struct catalog *catalog, uint32_t site);
/* "model.py:15, model.py:36": a site's `fused`, and those that follow it. */
char *wording_fused(const struct catalog *catalog, uint32_t fused);
/* The same as a site, of one frame. */
char *wording_frame(const struct catalog *catalog, uint32_t frame);
/* "python train.py (pid 4121, rank 3)". */
char *wording_process(const struct catalog *catalog, uint32_t process);
/* "the main thread" or "thread 4130 (pt_autograd_0)". */
char *wording_thread(const struct catalog *catalog, uint32_t process, uint32_t tid);

/* "rank 3", or "pid 4121". */
struct unit_text wording_rank(const struct catalog *catalog, uint32_t process);

/* Why such a call waits, where its name does not say: "queue full". A constant, or NULL. */
const char *wording_cause(const struct wait_origin *origin);
/* What a row under --by holds that has no name of its own. A constant. */
const char *wording_rest(enum grouping by, enum subject subject);

/* Stands before the text of a line at which torch.compile ended a graph. */
#define GRAPH_BREAK_MARK "[graph break] "
