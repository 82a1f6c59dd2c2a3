// SPDX-License-Identifier: BSD-2-Clause
/* Lines the tables up as the ranks of one job, and runs the stages. */
#include "import/import.h"

#include <ctype.h>
#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "import/gather.h"
#include "import/stages.h"

/* A time above this, in 2001, counts from 1970 by itself. */
#define EPOCH_TIME_MIN_NS 1000000000000000000LL
/* Showing a status for less would only flicker. */
#define STATUS_ROWS_MIN 500000

static uint32_t rank_after(const char *at)
{
	at += strlen("rank");
	at += *at == '-' || *at == '_' || *at == '=';
	return isdigit((unsigned char)*at) ? MIN(strtoul(at, NULL, 10), RANK_NONE) : RANK_NONE;
}

/* As in rank3.json, rank-3.pt.trace.json or rank_3/trace.json. */
static uint32_t rank_in_name(const char *path)
{
	const char *name = text_file_name(path), *at = strcasestr(name, "rank"), *slash;

	if (at || name == path)
		return at ? rank_after(at) : RANK_NONE;
	slash = memrchr(path, '/', name - 1 - path);
	at = slash ? slash + 1 : path;
	return strncasecmp(at, "rank", strlen("rank")) ? RANK_NONE : rank_after(at);
}

static int by_rank(const void *a, const void *b)
{
	const struct table *left = *(struct table *const *)a, *right = *(struct table *const *)b;

	return ORDER_OF(left->rank, right->rank)	   ?:
		       strverscmp(left->path, right->path) ?:
							     ORDER_OF(left->pid, right->pid);
}

static bool shares_file(const struct profile *profile, size_t index)
{
	const char *path = profile->tables.items[index]->path;

	return (index && profile->tables.items[index - 1]->path == path) ||
	       (index + 1 < profile->tables.count &&
		profile->tables.items[index + 1]->path == path);
}

/* A file that does not give its rank goes by its name, and else takes the next that is free. */
static void assign_ranks(struct profile *profile, bool is_job, bool quiet)
{
	size_t count = profile->tables.count;
	bool several =
		is_job || profile->tables.items[0]->path != profile->tables.items[count - 1]->path;

	for (size_t i = 0; several && i < count; i++) {
		if (profile->tables.items[i]->rank == RANK_NONE && !shares_file(profile, i))
			profile->tables.items[i]->rank =
				rank_in_name(profile->tables.items[i]->path);
	}
	array_sort(&profile->tables, by_rank);
	for (size_t i = 0; several && i < count; i++) {
		struct table *table = profile->tables.items[i];
		const struct table *before = i ? profile->tables.items[i - 1] : NULL;

		if (table->rank == RANK_NONE)
			table->rank = before ? before->rank + 1 : 0;
		else if (before && before->rank == table->rank && !quiet)
			log_warning("%s and %s are both rank %u, and are shown as two processes",
				    before->path, table->path, table->rank);
	}
}

/* A file that is cut short may have lost its base time, which its fellow ranks still have. */
static int64_t base_of(const struct profile *profile, const struct table *table)
{
	if (table->start_ns > EPOCH_TIME_MIN_NS)
		return 0;
	for (size_t i = 0; !table->clock_base_ns && i < profile->tables.count; i++) {
		if (profile->tables.items[i]->clock_base_ns)
			return profile->tables.items[i]->clock_base_ns;
	}
	return table->clock_base_ns;
}

/* Puts all tables on the clock with the earliest zero, so one file keeps its own times. */
static int align_clocks(const struct profile *profile, int64_t *shift_ns, struct trace *trace,
			uint64_t *end_ns)
{
	int64_t zero_ns = INT64_MAX, first_ns = INT64_MAX, last_ns = INT64_MIN;

	for (size_t i = 0; i < profile->tables.count; i++) {
		const struct table *table = profile->tables.items[i];

		shift_ns[i] = base_of(profile, table);
		zero_ns = MIN(zero_ns, shift_ns[i]);
		first_ns = MIN(first_ns, shift_ns[i] + table->start_ns);
		last_ns = MAX(last_ns, shift_ns[i] + table->end_ns);
	}
	zero_ns = MIN(zero_ns, first_ns);
	if (last_ns - zero_ns >= (int64_t)TIME_MAX_NS) {
		log_error("the times in %s lie more than a century apart; it is damaged",
			  profile->tables.items[0]->path);
		return -ERANGE;
	}
	for (size_t i = 0; i < profile->tables.count; i++)
		shift_ns[i] -= zero_ns;
	*trace = (struct trace){ first_ns - zero_ns, first_ns > EPOCH_TIME_MIN_NS ? first_ns : 0,
				 profile->source };
	*end_ns = MAX(last_ns - zero_ns, 1);
	return 0;
}

static enum read_result run_stages(struct gathering *gathering, struct sink *sink, bool lost_files)
{
	struct profile *profile = &gathering->profile;
	int64_t *shift_ns = alloc_resize(NULL, profile->tables.count, sizeof(*shift_ns));
	struct definer definer = { .sink = sink };
	enum read_result result = READ_WHOLE;
	struct trace trace;
	uint64_t end_ns;

	assign_ranks(profile, lost_files, gathering->quiet);
	if (profile->rows >= STATUS_ROWS_MIN)
		log_status("Analysing %lu events", profile->rows);
	array_each(table, &profile->tables) {
		join_table(profile, *table);
		if ((*table)->lost[LOSS_INPUT_CUT_SHORT])
			result = READ_CUT_SHORT;
	}
	if (align_clocks(profile, shift_ns, &trace, &end_ns)) {
		free(shift_ns);
		return READ_FAILED;
	}
	sink_put(sink, TRACE, .trace = trace);
	array_each(table, &profile->tables) {
		stacks_assign(profile, *table, &definer);
		infer_table(*table);
	}
	emit_tables(profile, shift_ns, &definer);
	sink_put(sink, END, .time_ns = end_ns);
	log_status_clear();
	definer_free(&definer);
	free(shift_ns);
	return result;
}

/* Passes the records on, and before their end tells of the files that gave none. */
struct loss_teller {
	struct sink sink;
	struct sink *next;
	const struct omissions *omissions;
};

static void put_with_losses(struct sink *sink, const struct record *record)
{
	struct loss_teller *teller = container_of(sink, struct loss_teller, sink);

	if (record->type == RECORD_END)
		omissions_put_losses(teller->omissions, teller->next, record->time_ns);
	teller->next->put(teller->next, record);
}

static enum read_result read_gathered(struct gathering *gathering, struct sink *sink)
{
	struct loss_teller teller = { { put_with_losses }, sink, &gathering->omissions };
	bool lost_files = omissions_count_lost(&gathering->omissions);
	enum read_result result;

	if (lost_files)
		sink = &teller.sink;
	result = gathering->recording ?
			 recording_read(gathering->recording, gathering->recording_path, sink,
					gathering->quiet) :
			 run_stages(gathering, sink, lost_files);
	return lost_files && result != READ_FAILED ? READ_DAMAGED : result;
}

enum read_result import_read(const struct import_list *list, struct sink *sink, bool quiet)
{
	struct gathering gathering = { .quiet = quiet };
	enum read_result result =
		gather_files(&gathering, list) ? READ_FAILED : read_gathered(&gathering, sink);

	gathering_free(&gathering);
	return result;
}
