// SPDX-License-Identifier: BSD-2-Clause
#include "import/sweep.h"

#include <ctype.h>

/* Spans inside this many others are left out. Python's own limit is 1,000 frames. */
#define STACK_DEPTH_MAX 2048

/* A span's own part of a frame. */
struct known_label {
	uint32_t function, file, line;
};

/* "file(line): function"; a built-in or a module has only a name. Changes the text. */
static struct known_label parse_python(struct definer *definer, char *text)
{
	char *close = strstr(text, "): "), *open = close;

	while (open && open > text && isdigit((unsigned char)open[-1]))
		open--;
	if (open == close || open <= text + 1 || open[-1] != '(')
		return (struct known_label){ definer_string(definer, text) };
	open[-1] = '\0';
	return (struct known_label){ .function = definer_string(definer, close + strlen("): ")),
				     .file = definer_string(definer, text),
				     .line = strtoul(open, NULL, 10) };
}

static uint32_t define(struct span_frames *frames, uint32_t caller, enum frame_kind kind,
		       struct known_label label)
{
	return definer_frame(frames->definer, (struct frame){ 0, caller, kind, label.function,
							      label.file, label.line });
}

static uint32_t define_call_stack(struct span_frames *frames, uint32_t caller, enum frame_kind kind,
				  const char *text)
{
	char *copy = alloc_string(text), *separator;

	do {
		char *entry;

		separator = strrchr(copy, ';');
		entry = separator ? separator + 1 : copy;
		if (*entry)
			caller = define(frames, caller, kind, parse_python(frames->definer, entry));
		if (separator)
			*separator = '\0';
	} while (separator);
	free(copy);
	return caller;
}

uint32_t span_frames_define(struct span_frames *frames, const struct open_span *outer,
			    const struct table_span *span)
{
	const char *text = string_pool_text(&frames->profile->strings, span->name);
	bool python = span->kind == SPAN_PYTHON || span->kind == SPAN_SAMPLE;
	struct known_label *label;

	/* Nested operators each repeat the stack of the outermost. */
	if (span->kind == SPAN_CALL_STACK)
		return outer->in_operator ?
			       outer->frame :
			       define_call_stack(frames, outer->frame, FRAME_PYTHON, text);
	if (span->kind == SPAN_OS_CALL ||
	    (span->kind == SPAN_SAMPLE && strcmp(text, SAMPLE_IN_PYTHON) != 0))
		return define_call_stack(frames, outer->frame, FRAME_NATIVE, text);
	label = array_at(&frames->labels[!python], span->name);
	if (!label->function && python) {
		char *copy = alloc_string(text);

		*label = parse_python(frames->definer, copy);
		free(copy);
	} else if (!label->function) {
		label->function = definer_string(frames->definer, text);
	}
	return define(frames, outer->frame,
		      python		       ? FRAME_PYTHON :
		      span->kind == SPAN_RANGE ? FRAME_RANGE :
						 FRAME_OPERATOR,
		      *label);
}

static void push_span(struct sweep *sweep, const struct table_span *span)
{
	int64_t first_end_ns =
		sweep->open.count ? array_last(&sweep->open)->first_end_ns : INT64_MAX;

	if (sweep->open.count < STACK_DEPTH_MAX)
		array_push(&sweep->open,
			   (struct open_span){ span, MIN(span->end_ns, first_end_ns) });
}

static void close_spans(struct sweep *sweep, int64_t time_ns)
{
	size_t count = sweep->open.count, first = count;

	while (first && sweep->open.items[first - 1].first_end_ns <= time_ns)
		first--;
	sweep->open.count = first;
	sweep->framed = MIN(sweep->framed, first);
	for (size_t i = first; i < count; i++) {
		if (sweep->open.items[i].span->end_ns > time_ns)
			push_span(sweep, sweep->open.items[i].span);
	}
}

static uint32_t frame_around_node(struct span_frames *frames, uint32_t outer,
				  const struct table_span *span)
{
	const struct linked_node *node = map_find(&frames->nodes, &span->position);
	struct definer *definer = frames->definer;

	if (!node)
		return outer;
	if (node->caller)
		outer = definer_put_under(definer, &frames->rooted, node->caller, outer);
	if (node->forward)
		outer = definer_put_under(definer, &frames->rooted,
					  definer_joint(definer, outer, FRAME_FORWARD),
					  node->forward);
	return definer_joint(definer, outer, FRAME_BACKWARD);
}

struct open_span sweep_to(struct span_frames *frames, const struct table *table,
			  struct sweep *sweep, int64_t time_ns)
{
	struct open_span outer = { 0 };

	close_spans(sweep, time_ns);
	for (; sweep->next_span < table->spans.count; sweep->next_span++) {
		const struct table_span *span = &table->spans.items[sweep->next_span];

		if (span->tid != sweep->tid || span->start_ns > time_ns)
			break;
		if (span->end_ns > time_ns)
			push_span(sweep, span);
	}
	if (sweep->framed)
		outer = sweep->open.items[sweep->framed - 1];
	for (; sweep->framed < sweep->open.count; sweep->framed++) {
		struct open_span *open = &sweep->open.items[sweep->framed];

		if (open->span->is_autograd_node)
			outer.frame = frame_around_node(frames, outer.frame, open->span);
		open->frame = span_frames_define(frames, &outer, open->span);
		open->in_operator = outer.in_operator || open->span->kind == SPAN_OPERATOR;
		open->in_collection =
			outer.in_collection || open->span->status == THREAD_COLLECTING;
		outer = *open;
	}
	return outer;
}

void span_frames_free(struct span_frames *frames)
{
	map_free(&frames->nodes);
	map_free(&frames->rooted);
	for (size_t i = 0; i < LENGTH_OF(frames->labels); i++)
		array_free(&frames->labels[i]);
}
