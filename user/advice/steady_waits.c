// SPDX-License-Identifier: BSD-2-Clause
#include "advice/steady_waits.h"

/* Stands for a part in the topic of a wait's whole length. */
#define WHOLE_WAIT PART_COUNT

struct known_origin {
	struct wait_origin key;
	uint32_t number;
	bool inferred;
};

/* A topic's key holds its origin's number as copy_api, and its part as detail. */
struct wait_journal {
	struct journal journal;
	struct map origins;
	ARRAY(struct known_origin *) numbered;
	ARRAY(const char *) labels; /* by topic id */
};

static struct known_origin *origin_of(struct wait_journal *process, const struct catalog *catalog,
				      const struct wait *wait)
{
	struct wait_origin key = wait->origin;
	size_t known = map_count(&process->origins);
	struct known_origin *origin;

	key.stack = catalog_site_of(catalog, key.stack);
	/* Whether any other thread goes on to feed the GPU is known only at the end. */
	key.tid = wait->feeds_gpu ? 0 : key.tid;
	origin = map_obtain(&process->origins, &key, struct known_origin);
	if (map_count(&process->origins) > known) {
		origin->number = known;
		array_push(&process->numbered, origin);
	}
	return origin;
}

static inline struct topic *add_time(struct wait_journal *process, struct topic_key key,
				     uint64_t start_ns, uint64_t end_ns)
{
	struct topic *topic;

	key.kind = TOPIC_WAIT;
	topic = journal_topic(&process->journal, &key);
	journal_add_length(&process->journal, topic, start_ns, 1, end_ns - start_ns);
	return topic;
}

static void add_work(struct wait_journal *process, struct catalog *catalog, uint32_t origin,
		     const struct piece *piece)
{
	const struct activity *activity = &piece->activity;
	const struct op *op = &activity->op;
	struct topic_key key = { catalog_provenance_of(catalog, activity->stack)->work,
				 activity_has_name(activity) ? op->name : activity->api,
				 origin,
				 .detail = PART_DEVICE_WORK,
				 .direction = op->direction,
				 .flags = op->kind << 1 | !!(op->flags & OP_PAGEABLE) };
	const struct topic *topic = add_time(process, key, piece->start_ns, piece->end_ns);
	const char **label = array_at(&process->labels, topic->id);

	*label = *label ?: summary_work_key(catalog, activity).label;
}

void steady_waits_add(struct steady_waits *waits, const struct wait *wait)
{
	struct wait_journal **slot = array_at(&waits->processes, wait->origin.process);
	struct wait_journal *process = *slot = *slot ?: alloc_new(struct wait_journal);
	struct known_origin *origin = origin_of(process, waits->catalog, wait);

	origin->inferred |= wait->inferred;
	add_time(process, (struct topic_key){ .copy_api = origin->number, .detail = WHOLE_WAIT },
		 wait->start_ns, wait->end_ns);
	for (size_t i = 0; i < wait->piece_count; i++) {
		const struct piece *piece = &wait->pieces[i];

		if (piece->part == PART_DEVICE_WORK)
			add_work(process, waits->catalog, origin->number, piece);
		else if (piece->part == PART_UNEXPLAINED || piece->part == PART_OTHER_WORK)
			add_time(process,
				 (struct topic_key){ .copy_api = origin->number,
						     .detail = piece->part },
				 piece->start_ns, piece->end_ns);
	}
}

static void add_topic(struct map *totals, const struct wait_journal *process,
		      const struct map *threads, const struct topic *topic)
{
	const struct known_origin *origin = process->numbered.items[topic->key.copy_api];
	const struct thread_total *thread = map_find(threads, &origin->key.tid);
	uint64_t ns = topic->sum.amounts[AMOUNT_NS];
	struct wait_origin merged = origin->key;
	struct origin_total *total;

	if (merged.tid && !(thread && thread->feeds_gpu))
		return;
	merged.tid = 0;
	total = map_obtain(totals, &merged, struct origin_total);
	total->inferred |= origin->inferred;
	if (topic->key.detail == WHOLE_WAIT)
		total->blocked_ns += ns;
	else
		total->part_ns[topic->key.detail] += ns;
	if (topic->key.detail == PART_DEVICE_WORK) {
		struct work_key key = { process->labels.items[topic->id], topic->key.site };

		map_obtain(&total->absorbed.by_key, &key, struct work_total)->ns += ns;
	}
}

struct map steady_waits_add_up(const struct steady_waits *waits, const struct process_total *of,
			       const struct steady *steady)
{
	struct wait_journal *process = array_get(&waits->processes, of->id);
	struct map totals = { 0 };
	struct origin_total *total;
	struct span_list spans;

	if (!process)
		return totals;
	spans = steady_spans(steady);
	journal_add_up(&process->journal, &spans);
	array_free(&spans.spans);
	array_each(topic, &process->journal.topics) {
		if ((*topic)->sum.amounts[AMOUNT_NS])
			add_topic(&totals, process, &of->threads, *topic);
	}
	map_each(total, &totals) {
		uint64_t *part_ns = total->part_ns;

		part_ns[PART_QUEUED] = time_since(
			total->blocked_ns, part_ns[PART_DEVICE_WORK] + part_ns[PART_UNEXPLAINED] +
						   part_ns[PART_OTHER_WORK]);
	}
	return totals;
}

void steady_waits_free(struct steady_waits *waits)
{
	array_each(process, &waits->processes) {
		if (!*process)
			continue;
		journal_free(&(*process)->journal);
		map_free(&(*process)->origins);
		array_free(&(*process)->numbered);
		array_free(&(*process)->labels);
		free(*process);
	}
	array_free(&waits->processes);
}
