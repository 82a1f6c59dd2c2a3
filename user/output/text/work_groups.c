// SPDX-License-Identifier: BSD-2-Clause
#include "output/text/work_groups.h"

#include "model/helpers.h"

struct kernel_total {
	struct group_key key;
	struct work_total total;
};

static int by_work(const struct work_total *left, const struct work_total *right)
{
	return ORDER_OF(right->ns, left->ns)			 ?:
		       ORDER_OF(right->count, left->count)	 ?:
		       strcmp(left->key.label, right->key.label) ?:
		       ORDER_OF(left->key.site, right->key.site) ?:
		       ORDER_OF(left->key.before_trace, right->key.before_trace);
}

static int by_work_pointer(const void *a, const void *b)
{
	return by_work(*(const struct work_total *const *)a, *(const struct work_total *const *)b);
}

static int by_group(const void *a, const void *b)
{
	const struct work_group *left = a, *right = b;

	return ORDER_OF(right->ns, left->ns) ?: by_work(&left->largest, &right->largest);
}

/* One for each kernel and line, whose callers are told apart only if the line is a helper's. */
static struct map kernels_of(const struct catalog *catalog, const struct work_totals *totals)
{
	struct helpers helpers = { 0 };
	const struct work_total *work;
	struct map kernels = { 0 };

	map_each(work, &totals->by_key)
		helpers_note(&helpers, catalog, work->key.site);
	map_each(work, &totals->by_key) {
		struct group_key key = { work->key, .caller = helpers_caller_of(&helpers, catalog,
										work->key.site) };
		struct work_total *total;

		if (work->key.site && catalog_site(catalog, work->key.site)->plain) {
			key.work.site = catalog_site(catalog, work->key.site)->plain;
			key.forward = catalog_site(catalog, work->key.site)->forward;
			key.fused = catalog_site(catalog, work->key.site)->fused;
		}
		total = &map_obtain(&kernels, &key, struct kernel_total)->total;
		if (!total->key.label || work->key.site < total->key.site)
			total->key = work->key;
		total->ns += work->ns;
		total->count += work->count;
	}
	helpers_free(&helpers);
	return kernels;
}

struct work_groups work_groups_of(const struct catalog *catalog, const struct work_totals *totals,
				  size_t room)
{
	struct map kernels = kernels_of(catalog, totals), by_key = { 0 };
	const struct kernel_total *kernel;
	struct work_groups groups = { 0 };
	struct work_group *group;

	map_each(kernel, &kernels) {
		struct group_key key = kernel->key;

		if (key.work.site && map_count(&kernels) > room)
			key.work.label = NULL;
		group = map_obtain(&by_key, &key, struct work_group);
		group->ns += kernel->total.ns;
		if (!group->kernels++ || by_work(&kernel->total, &group->largest) < 0)
			group->largest = kernel->total;
	}
	map_each(group, &by_key)
		array_push(&groups.all, *group);
	array_sort(&groups.all, by_group);
	map_free(&by_key);
	map_free(&kernels);
	return groups;
}

const struct work_total **work_totals_sorted(const struct work_totals *totals)
{
	return summary_sorted(&totals->by_key, by_work_pointer);
}
