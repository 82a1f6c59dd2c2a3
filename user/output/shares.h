// SPDX-License-Identifier: BSD-2-Clause
/* A column of whole percentages that add up to exactly 100, which rounding each would not. */
#pragma once

#include "base/array.h"
#include "base/units.h"

struct share {
	uint64_t amount;
	unsigned int percent;
};

/* All zero is an empty column. */
struct shares {
	ARRAY(struct share) rows;
	uint64_t total;
};

void shares_add(struct shares *shares, uint64_t amount);
/* Call once, after the last row. */
void shares_settle(struct shares *shares);
/* As units_percent. */
struct unit_text shares_text(const struct shares *shares, size_t row);
void shares_free(struct shares *shares);
