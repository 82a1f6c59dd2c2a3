// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "advice/advice.h"
#include "output/json.h"

void json_verdict_write(yajl_gen json, const struct catalog *catalog,
			const struct assessment *assessment);
/* The journals' sums must be those of the assessment's phase. */
void json_findings_write(yajl_gen json, const struct catalog *catalog,
			 const struct assessment *assessment);
