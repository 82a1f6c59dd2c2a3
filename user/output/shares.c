// SPDX-License-Identifier: BSD-2-Clause
#include "output/shares.h"

#include <stdio.h>

void shares_add(struct shares *shares, uint64_t amount)
{
	array_push(&shares->rows, (struct share){ amount });
	shares->total += amount;
}

static double exact_percent(const struct shares *shares, const struct share *row)
{
	return 100.0 * (double)row->amount / (double)shares->total;
}

/* Each point goes to the row that is furthest below its exact share. */
void shares_settle(struct shares *shares)
{
	for (int point = 0; shares->total && point < 100; point++) {
		struct share *neediest = shares->rows.items;

		array_each(row, &shares->rows) {
			if (exact_percent(shares, row) - row->percent >
			    exact_percent(shares, neediest) - neediest->percent)
				neediest = row;
		}
		neediest->percent++;
	}
}

struct unit_text shares_text(const struct shares *shares, size_t row)
{
	const struct share *share = &shares->rows.items[row];
	struct unit_text result;

	if (share->amount && !share->percent)
		return (struct unit_text){ "<1%" };
	if (share->amount < shares->total && share->percent == 100)
		return (struct unit_text){ ">99%" };
	snprintf(result.text, sizeof(result.text), "%u%%", share->percent);
	return result;
}

void shares_free(struct shares *shares)
{
	array_free(&shares->rows);
}
