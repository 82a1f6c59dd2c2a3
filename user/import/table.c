// SPDX-License-Identifier: BSD-2-Clause
#include "import/table.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "model/cuda_call.h"

#define SYMBOL_MAX 128

/* A stream, or with an unknown stream number a context. Looser keys lead to the first match. */
struct known_ids {
	struct cupti_ids key;
	uint32_t number;
};

struct table *profile_add_table(struct profile *profile, const char *path)
{
	struct table *table = alloc_new(struct table);

	table->path = path;
	table->rank = RANK_NONE;
	table->start_ns = INT64_MAX;
	table->end_ns = INT64_MIN;
	table->cut.host = (struct interval){ INT64_MAX, INT64_MIN };
	array_push(&profile->tables, table);
	return table;
}

static void table_free(struct table *table)
{
	array_free(&table->calls);
	array_free(&table->ops);
	array_free(&table->spans);
	array_free(&table->leaves);
	array_free(&table->sequences);
	array_free(&table->doings);
	array_free(&table->links);
	array_free(&table->loads);
	array_free(&table->collectives);
	array_free(&table->nccl_ranges);
	array_free(&table->threads);
	array_free(&table->streams);
	map_free(&table->by_cupti_ids);
	array_free(&table->cut.steps);
	free(table->caveat);
	free(table);
}

void profile_keep_first_tables(struct profile *profile, size_t count)
{
	while (profile->tables.count > count)
		table_free(profile->tables.items[--profile->tables.count]);
}

size_t profile_drop_idle_tables(struct profile *profile, size_t first)
{
	size_t kept = first;

	for (size_t i = first; i < profile->tables.count; i++) {
		if (profile->tables.items[i]->calls.count)
			profile->tables.items[kept++] = profile->tables.items[i];
		else
			table_free(profile->tables.items[i]);
	}
	profile->tables.count = kept;
	return kept - first;
}

void profile_free(struct profile *profile)
{
	profile_keep_first_tables(profile, 0);
	array_free(&profile->tables);
	array_free(&profile->apis);
	array_free(&profile->kernels);
	string_pool_free(&profile->strings);
}

uint32_t profile_string(struct profile *profile, const char *text, size_t length)
{
	length = length ? strnlen(text, MIN(length, STRING_MAX)) : 0;
	return length ? string_pool_add(&profile->strings, text, length) : 0;
}

uint32_t profile_program_name(struct profile *profile, const char *command)
{
	size_t length = strcspn(command, " \t\n");
	const char *slash = memrchr(command, '/', length);
	const char *name = slash ? slash + 1 : command;

	return profile_string(profile, name, command + length - name);
}

bool profile_is_too_large(const struct profile *profile, const char *path)
{
	if (profile->rows <= PROFILE_ROWS_MAX)
		return false;
	log_error("%s: more than %d events are too many to read; profile fewer steps or ranks",
		  path, PROFILE_ROWS_MAX);
	return true;
}

static struct call_spec find_spec(const char *plain_name)
{
	char versioned[SYMBOL_MAX];
	unsigned int api = cuda_call_find(plain_name);

	if (api == API_NONE) {
		snprintf(versioned, sizeof(versioned), "%s_v2", plain_name);
		api = cuda_call_find(versioned);
	}
	if (api != API_NONE)
		return *cuda_call_spec(api);
	return (struct call_spec){ .traits = text_starts_with(plain_name, "cuda") ? TRAIT_RUNTIME :
										    0 };
}

/* The entry of a name also holds for its plain name, which is the one that calls keep. */
static struct profile_api find_api(struct profile *profile, uint32_t name)
{
	struct profile_api api = *array_at(&profile->apis, name);
	const char *text = name ? string_pool_text(&profile->strings, name) : "unnamed";

	if (api.plain_name)
		return api;
	api.plain_name = profile_string(profile, text, cuda_call_plain_length(text));
	api.spec = find_spec(string_pool_text(&profile->strings, api.plain_name));
	*array_at(&profile->apis, name) = api;
	*array_at(&profile->apis, api.plain_name) = api;
	return api;
}

void table_cover(struct table *table, int64_t start_ns, int64_t end_ns)
{
	table->start_ns = MIN(table->start_ns, start_ns);
	table->end_ns = MAX(table->end_ns, end_ns);
}

static bool is_sane_span(int64_t start_ns, int64_t end_ns)
{
	return table_time_is_sane(start_ns) && table_time_is_sane(end_ns) && start_ns <= end_ns;
}

void table_add_call(struct profile *profile, struct table *table, struct table_call call)
{
	struct profile_api api = find_api(profile, call.api);

	if (!is_sane_span(call.start_ns, call.end_ns)) {
		table->lost[LOSS_MALFORMED_EVENT]++;
		return;
	}
	call.api = api.plain_name;
	call.kind = api.spec.kind;
	call.count = 1;
	call.flags = (api.spec.traits & TRAIT_ASYNC ? CALL_ASYNC : 0) |
		     (call.correlation ? CALL_CORRELATED : 0);
	array_push(&table->calls, call);
	table_cover(table, call.start_ns, call.end_ns);
	profile->rows++;
}

void table_add_op(struct profile *profile, struct table *table, struct table_op op,
		  struct cupti_ids ids)
{
	if (!is_sane_span(op.start_ns, op.end_ns) || !op.end_ns)
		op.flags |= OP_UNTIMED;
	if (ids.device == CUPTI_ID_UNKNOWN)
		ids.device = 0;
	if (ids.stream == CUPTI_ID_UNKNOWN)
		ids.stream = 0;
	op.stream = table_obtain_stream(table, ids);
	array_push(&table->ops, op);
	profile->rows++;
}

void table_add_span(struct profile *profile, struct table *table, struct table_span span)
{
	/* An empty one holds no call, and the profiler gives unfinished ones a negative length. */
	if (!span.name || !is_sane_span(span.start_ns, span.end_ns) || span.start_ns == span.end_ns)
		return;
	span.position = table->spans.count + table->leaves.count;
	if (span.kind >= SPAN_OS_CALL)
		array_push(&table->leaves, span);
	else
		array_push(&table->spans, span);
	profile->rows++;
}

void table_add_link(struct profile *profile, struct table *table, struct table_link link)
{
	if (!link.correlation)
		return;
	array_push(&table->links, link);
	profile->rows++;
}

static uint32_t find_loosely(const struct table *table, struct cupti_ids ids)
{
	const struct known_ids *known = map_find(&table->by_cupti_ids, &ids);

	ids.device = CUPTI_ID_UNKNOWN;
	known = known ?: map_find(&table->by_cupti_ids, &ids);
	ids.context = CUPTI_ID_UNKNOWN;
	if (!known && ids.stream != CUPTI_ID_UNKNOWN)
		known = map_find(&table->by_cupti_ids, &ids);
	return known ? known->number : 0;
}

uint32_t table_find_stream(const struct table *table, struct cupti_ids ids)
{
	return ids.stream == CUPTI_ID_UNKNOWN ? 0 : find_loosely(table, ids);
}

uint32_t table_find_context(const struct table *table, struct cupti_ids ids)
{
	ids.stream = CUPTI_ID_UNKNOWN;
	return find_loosely(table, ids);
}

static uint32_t remember(struct table *table, struct cupti_ids key, uint32_t number)
{
	struct known_ids *known = map_obtain(&table->by_cupti_ids, &key, struct known_ids);

	known->number = known->number ?: number;
	return known->number;
}

uint32_t table_obtain_stream(struct table *table, struct cupti_ids ids)
{
	uint32_t stream = remember(table, ids, table->streams.count + 1), context;

	if (stream <= table->streams.count)
		return stream;
	remember(table, (struct cupti_ids){ CUPTI_ID_UNKNOWN, ids.context, ids.stream }, stream);
	remember(table, (struct cupti_ids){ CUPTI_ID_UNKNOWN, CUPTI_ID_UNKNOWN, ids.stream },
		 stream);
	context = remember(table, (struct cupti_ids){ ids.device, ids.context, CUPTI_ID_UNKNOWN },
			   table->context_count + 1);
	remember(table, (struct cupti_ids){ CUPTI_ID_UNKNOWN, ids.context, CUPTI_ID_UNKNOWN },
		 context);
	table->context_count = MAX(table->context_count, context);
	array_push(&table->streams, (struct table_stream){ ids, context });
	return stream;
}

int table_span_compare(const void *a, const void *b)
{
	const struct table_span *left = a, *right = b;

	return ORDER_OF(left->tid, right->tid)			 ?:
		       ORDER_OF(left->start_ns, right->start_ns) ?:
		       ORDER_OF(right->end_ns, left->end_ns)	 ?:
		       ORDER_OF(left->kind, right->kind)	 ?:
		       ORDER_OF(left->position, right->position);
}

int table_collective_compare(const void *a, const void *b)
{
	return ORDER_OF(((const struct table_collective *)a)->key,
			((const struct table_collective *)b)->key);
}

struct table_collective *table_collective_from(const struct table *table, uint32_t key)
{
	size_t at = array_bisect(entry, &table->collectives, entry->key < key);

	return at < table->collectives.count ? &table->collectives.items[at] : NULL;
}

struct table_collective *table_find_collective(const struct table *table, uint32_t key)
{
	struct table_collective *found = table_collective_from(table, key);

	return found && found->key == key ? found : NULL;
}
