// SPDX-License-Identifier: BSD-2-Clause
#include "import/backward.h"

#define NO_SEQUENCE UINT64_MAX
/* Each thread counts for itself. A number that more operators than this have says nothing. */
#define SAME_NUMBER_MAX 4096

struct numbered_span {
	uint64_t number;
	const struct table_span *span;
};

struct node {
	struct numbered_span own;
	const struct table_span *forward;
	struct linked_node link;
};

/* A stack that is wanted: of a forward operator, or of whatever is around a node. */
struct question {
	uint32_t tid;
	bool is_forward;
	int64_t time_ns;
	struct node *node;
};

struct thread_tally {
	uint32_t tid;
	bool runs_nodes;
	size_t calls;
};

struct linker {
	struct span_frames *frames;
	const struct table *table;
	ARRAY(struct node) nodes;
	ARRAY(struct numbered_span) operators;
	ARRAY(struct question) questions;
	struct map threads;
};

static uint64_t number_of(const struct table *table, const struct table_span *span)
{
	size_t at = array_bisect(row, &table->sequences, row->position < span->position);

	return at < table->sequences.count &&
			       table->sequences.items[at].position == span->position ?
		       table->sequences.items[at].number :
		       NO_SEQUENCE;
}

static void collect_spans(struct linker *linker)
{
	struct node *node = NULL;

	array_each(span, &linker->table->spans) {
		struct numbered_span found = { NO_SEQUENCE, span };

		if (span->kind != SPAN_OPERATOR)
			continue;
		found.number = number_of(linker->table, span);
		if (node && node->own.span->tid == span->tid &&
		    span->start_ns < node->own.span->end_ns) {
			if (span->is_autograd_node && node->own.number == NO_SEQUENCE)
				node->own.number = found.number;
		} else if (span->is_autograd_node) {
			array_push(&linker->nodes,
				   (struct node){ found, .link = { span->position } });
			node = array_last(&linker->nodes);
			map_obtain(&linker->threads, &span->tid, struct thread_tally)->runs_nodes =
				true;
		} else if (found.number != NO_SEQUENCE) {
			array_push(&linker->operators, found);
		}
	}
}

static int by_number(const void *a, const void *b)
{
	const struct numbered_span *left = a, *right = b;

	return ORDER_OF(left->number, right->number) ?: ORDER_OF(left->span, right->span);
}

/* Operators that make no node leave the number to the next, so the last one with it made the node.
 */
static const struct table_span *forward_of(const struct linker *linker, const struct node *node)
{
	size_t first = array_bisect(row, &linker->operators, row->number < node->own.number);
	size_t end = array_bisect(row, &linker->operators, row->number <= node->own.number);
	const struct table_span *found = NULL;

	for (size_t i = first; i < end && end - first <= SAME_NUMBER_MAX; i++) {
		const struct table_span *span = linker->operators.items[i].span;

		if (span->start_ns >= node->own.span->start_ns)
			continue;
		if (found && found->tid != span->tid)
			return NULL;
		found = span;
	}
	return found;
}

/* The one thread that calls CUDA most and runs no node; or 0. */
static uint32_t busiest_thread(struct linker *linker)
{
	const struct thread_tally *thread, *most = NULL;

	array_each(call, &linker->table->calls) {
		if (call->op_count && !(call->flags & CALL_IMPLIED))
			map_obtain(&linker->threads, &call->tid, struct thread_tally)->calls++;
	}
	map_each(thread, &linker->threads) {
		if (!thread->runs_nodes &&
		    (!most || (ORDER_OF(thread->calls, most->calls) ?:
				       ORDER_OF(most->tid, thread->tid)) > 0))
			most = thread;
	}
	return most ? most->tid : 0;
}

/* The thread that ran the forward operator is taken to call backward(), until another has. */
static void ask(struct linker *linker)
{
	uint32_t caller = busiest_thread(linker);

	array_each(node, &linker->nodes) {
		const struct table_span *span = node->own.span;

		node->forward = forward_of(linker, node);
		if (node->forward) {
			caller = node->forward->tid;
			array_push(
				&linker->questions,
				(struct question){ caller, true, node->forward->start_ns, node });
		}
		if (caller && caller != span->tid)
			array_push(&linker->questions,
				   (struct question){ caller, false, span->start_ns, node });
	}
}

static int by_thread_and_time(const void *a, const void *b)
{
	const struct question *left = a, *right = b;

	return ORDER_OF(left->tid, right->tid)		       ?:
		       ORDER_OF(left->time_ns, right->time_ns) ?:
								 ORDER_OF(left->node, right->node);
}

static bool starts_backward(const struct profile *profile, const struct table_span *span)
{
	const char *name = string_pool_text(&profile->strings, span->name);

	return strstr(name, "backward") || strstr(name, "torch/autograd/");
}

/* A thread that is inside an operator, or in Python that is not autograd's, is not the caller. */
static uint32_t stack_in_backward(const struct linker *linker, const struct sweep *sweep,
				  const struct table_span *node)
{
	bool has_python = false, is_autograd = false;
	uint32_t frame = 0;

	array_each(open, &sweep->open) {
		if (open->span->end_ns <= node->start_ns + (node->end_ns - node->start_ns) / 2)
			break;
		if (open->in_operator)
			return 0;
		if (open->span->kind == SPAN_PYTHON) {
			has_python = true;
			is_autograd =
				is_autograd || starts_backward(linker->frames->profile, open->span);
		}
		frame = open->frame;
	}
	return !has_python || is_autograd ? frame : 0;
}

static uint32_t stack_of_span(const struct sweep *sweep, const struct table_span *span)
{
	array_each(open, &sweep->open) {
		if (open->span == span)
			return open->frame;
	}
	return 0;
}

static void answer(struct linker *linker)
{
	const struct table *table = linker->table;
	struct sweep sweep = { 0 };

	array_sort(&linker->questions, by_thread_and_time);
	array_each(question, &linker->questions) {
		struct node *node = question->node;

		if (question == linker->questions.items || question->tid != sweep.tid) {
			array_free(&sweep.open);
			sweep = (struct sweep){ question->tid,
						array_bisect(span, &table->spans,
							     span->tid < question->tid) };
		}
		sweep_to(linker->frames, table, &sweep, question->time_ns);
		if (question->is_forward)
			node->link.forward = stack_of_span(&sweep, node->forward);
		else
			node->link.caller = stack_in_backward(linker, &sweep, node->own.span);
	}
	array_free(&sweep.open);
}

void backward_link_nodes(struct span_frames *frames, const struct table *table)
{
	struct linker linker = { frames, table };

	collect_spans(&linker);
	array_sort(&linker.operators, by_number);
	ask(&linker);
	answer(&linker);
	array_each(node, &linker.nodes)
		*map_obtain(&frames->nodes, &node->link.position, struct linked_node) = node->link;
	array_free(&linker.nodes);
	array_free(&linker.operators);
	array_free(&linker.questions);
	map_free(&linker.threads);
}
