// SPDX-License-Identifier: BSD-2-Clause
/*
 * The entry's line map gives the stack of each kernel's last operation, but is empty for code that
 * runs in CUDA graphs. The comments in the code list all of a kernel's operations, and the printed
 * graph has the innermost line of each.
 */
#include "capture/source/inductor_entry.h"

#include <ctype.h>

#include "base/text.h"
#include "model/plumbing.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define SOURCE_NODES " Source Nodes: "
#define RANGE_MAX 32
#define ITEMS_MAX (1 << 18)
#define TRACEBACK_SIZE_MAX 16384
#define TRACEBACKS_MAX 8192

/* An operation of the graph. */
struct node {
	uint32_t name, operator_name;
	struct source_location *location; /* or NULL */
};

/* The nodes of one operator, and the generated calls that run it outside Triton. */
struct operator_uses {
	uint32_t operator_name;
	ARRAY(struct source_location *) nodes;
	ARRAY(struct library_call) calls;
};

struct library_call {
	unsigned long buffer;
	size_t line; /* an index into the entry's */
};

struct repeats {
	struct repeat_key {
		struct location_key location;
		uint32_t operator_name;
	} key;
	uint32_t count;
};

/* One Triton kernel, which may be called for other nodes than those that its comment lists. */
struct kernel {
	uint32_t name;
	const char *sources;
	struct location_range locations;
	struct node last;
	uint32_t calls;
};

struct kernel_call {
	struct kernel *kernel;
	const char *sources;
	size_t line;
};

struct parser {
	struct inductor_entry *entry;
	struct map nodes, operators, repeats, kernels;
	ARRAY(struct kernel_call) calls;
	struct node *softmax; /* its first half, until the rest has come */
	struct kernel
		next; /* what the comments so far have said of the kernel or call below them */
};

static char *copy_of(struct text_slice text, size_t most)
{
	return alloc_printf("%.*s", (int)MIN(text.length, most), text.start ?: "");
}

/* Ends the text at the mark, and returns what follows it; or NULL. */
static char *cut(char *text, const char *mark)
{
	char *found = text ? strstr(text, mark) : NULL;

	if (found)
		*found = '\0';
	return found ? found + strlen(mark) : NULL;
}

static uint32_t string_of(struct parser *parser, const char *text, size_t length)
{
	return string_pool_add(&parser->entry->strings, text, length);
}

static uint32_t word_at(struct parser *parser, const char *text)
{
	return string_of(parser, text, strspn(text, WORD));
}

static struct source_location *location_of(struct parser *parser, const char *file,
					   const char *line, const char *function, const char *text)
{
	struct location_key key;
	struct source_location *location;

	if (!file || !line || !function || plumbing_owner(file) == CODE_PLUMBING)
		return NULL;
	key = (struct location_key){ string_of(parser, file, strlen(file)),
				     string_of(parser, function, strlen(function)),
				     strtoul(line, NULL, 10) };
	if (map_count(&parser->entry->locations) == INDUCTOR_LOCATIONS_MAX)
		return map_find(&parser->entry->locations, &key);
	location = map_obtain(&parser->entry->locations, &key, struct source_location);
	text += strspn(text, " ");
	location->text = location->text ?: string_of(parser, text, strcspn(text, "\n"));
	return location;
}

/* The range must be empty, or the last that was begun. */
static void add_location(struct inductor_entry *entry, struct location_range *range,
			 struct source_location *location)
{
	if (!location || range->count == RANGE_MAX)
		return;
	range->first = entry->listed.count - range->count++;
	array_push(&entry->listed, location);
}

static bool has_location(const struct inductor_entry *entry, struct location_range range,
			 const struct source_location *location)
{
	while (range.count && entry->listed.items[range.first + range.count - 1] != location)
		range.count--;
	return range.count;
}

static struct location_range only(struct inductor_entry *entry, struct source_location *location)
{
	struct location_range range = { 0 };

	add_location(entry, &range, location);
	return range;
}

/* As Python prints it. Empty if it is too long to reach its innermost frame. */
static struct location_range parse_traceback(struct parser *parser, struct text_slice traceback)
{
	char *copy = copy_of(traceback, TRACEBACK_SIZE_MAX);
	struct location_range stack = { 0 };

	for (char *file = cut(copy, "  File \""), *next; file; file = next) {
		char *line, *function;

		next = cut(file, "\n  File \"");
		line = cut(file, "\", line ");
		function = cut(line, ", in ");
		add_location(parser->entry, &stack,
			     location_of(parser, file, line, function, cut(function, "\n") ?: ""));
	}
	free(copy);
	return stack.count < RANGE_MAX && traceback.length <= TRACEBACK_SIZE_MAX ?
		       stack :
		       (struct location_range){ 0 };
}

/* "path:14 in forward, code: y = f(x)" */
static struct source_location *parse_graph_comment(struct parser *parser, char *file)
{
	char *text = cut(file, ", code: "), *colon = strrchr(file, ':');

	if (!text || !colon)
		return NULL;
	*colon = '\0';
	return location_of(parser, file, colon + 1, cut(colon + 1, " in "), text);
}

/* Of "torch.ops.aten.mm.default(" or "extern_kernels.mm("; or 0. */
static uint32_t operator_in(struct parser *parser, const char *line)
{
	const char *name = strstr(line, "torch.ops.");

	if (name && (name = strchr(name + strlen("torch.ops."), '.')))
		return word_at(parser, name + 1);
	name = strstr(line, "extern_kernels.");
	if (!name)
		return 0;
	name += strlen("extern_kernels.");
	return word_at(parser, text_starts_with(name, "bias_addmm") ? "addmm" : name);
}

static void add_node(struct parser *parser, const char *line, struct source_location *location)
{
	struct node node = { word_at(parser, line), operator_in(parser, line), location };
	struct operator_uses *uses =
		map_obtain(&parser->operators, &node.operator_name, struct operator_uses);

	*map_obtain(&parser->nodes, &node.name, struct node) = node;
	/* Inductor puts that half in with no line, just before what remains of the softmax. */
	if (!location && strstr(line, ".prims.prepare_softmax_online.")) {
		parser->softmax = map_find(&parser->nodes, &node.name);
	} else if (parser->softmax &&
		   (location || strstr(line, ".div.") || strstr(line, ".log."))) {
		parser->softmax->location = location;
		parser->softmax = NULL;
	}
	array_push(&uses->nodes, location);
	if (location) {
		struct repeat_key key = { location->key, node.operator_name };

		map_obtain(&parser->repeats, &key, struct repeats)->count++;
	}
}

static void parse_graph(struct parser *parser, char *text)
{
	struct source_location *location = NULL;
	char *line;

	strsep(&text, "\n");
	for (size_t count = 0; count < ITEMS_MAX && (line = strsep(&text, "\n")); count++) {
		line += strspn(line, " ");
		/* A subgraph repeats the names. */
		if (text_starts_with(line, "class "))
			break;
		if (*line == '#')
			location = parse_graph_comment(parser, cut(line, " File: ") ?: line);
		else if (strstr(line, " = "))
			add_node(parser, line, location);
	}
}

static void parse_code_comment(struct parser *parser, char *line)
{
	struct kernel *next = &parser->next;
	const struct node *node;
	uint32_t name;

	if (strstr(line, SOURCE_NODES))
		*next = (struct kernel){ .sources = cut(line, SOURCE_NODES) };
	if (!text_starts_with(line, "#   %") || !strstr(line, " = call_function["))
		return;
	name = word_at(parser, line + strlen("#   %"));
	node = map_find(&parser->nodes, &name);
	if (!node || !node->location)
		return;
	next->last = *node;
	if (!has_location(parser->entry, next->locations, node->location) &&
	    (!next->locations.count ||
	     next->locations.first + next->locations.count == parser->entry->listed.count))
		add_location(parser->entry, &next->locations, node->location);
}

static void parse_statement(struct parser *parser, const char *text, struct generated_line line)
{
	uint32_t name = word_at(parser, text), operator_name = operator_in(parser, text);
	struct kernel *kernel = map_find(&parser->kernels, &name);
	const char *out = strstr(text, " out="), *buffer = strstr(out ?: text, "buf");
	size_t index = parser->entry->lines.count;

	array_push(&parser->entry->lines, line);
	if (kernel && text_starts_with(text + strspn(text, WORD), ".run(")) {
		kernel->calls++;
		array_push(&parser->calls,
			   (struct kernel_call){ kernel, parser->next.sources, index });
		parser->next = (struct kernel){ 0 };
	} else if (operator_name && buffer && (out || buffer == text)) {
		struct operator_uses *uses =
			map_obtain(&parser->operators, &operator_name, struct operator_uses);

		array_push(
			&uses->calls,
			(struct library_call){ strtoul(buffer + strlen("buf"), NULL, 10), index });
	}
}

static void parse_code(struct parser *parser, char *code, const struct inductor_fields *fields)
{
	struct generated_line line = { 0 };
	size_t mapped = 0;
	char *text;

	while (++line.line < ITEMS_MAX && (text = strsep(&code, "\n"))) {
		while (mapped < MIN(fields->line_map.count, TRACEBACKS_MAX) &&
		       fields->line_map.items[mapped].line <= line.line)
			line.stack =
				parse_traceback(parser, fields->line_map.items[mapped++].traceback);
		text += strspn(text, " ");
		if (*text == '#') {
			parser->entry->is_backward |= line.line == 1 && strstr(text, "_backward'");
			parse_code_comment(parser, text);
		} else if (strstr(text, " = async_compile.")) {
			parser->next.name = word_at(parser, text);
			*map_obtain(&parser->kernels, &parser->next.name, struct kernel) =
				parser->next;
			parser->next = (struct kernel){ 0 };
		} else if (text_starts_with(text, "def ") || strstr(text, "self.partitions[") ||
			   (mapped == TRACEBACKS_MAX && mapped < fields->line_map.count)) {
			line.stack.count = 0;
		} else if (strchr(text, '(')) {
			parse_statement(parser, text, line);
		}
	}
}

/* "[gelu_1, x_2]" and "[gelu, x]" */
static bool differ_only_in_numbers(const char *a, const char *b)
{
	for (;; a++, b++) {
		while (isdigit((unsigned char)*a) || (*a == '_' && isdigit((unsigned char)a[1])))
			a++;
		while (isdigit((unsigned char)*b) || (*b == '_' && isdigit((unsigned char)b[1])))
			b++;
		if (*a != *b || !*a)
			return *a == *b;
	}
}

/* Other lines can compile to the same kernel, and a layer's lines run once for each layer. */
static bool runs_listed_lines(struct parser *parser, const struct kernel_call *call,
			      struct location_range stack)
{
	const struct kernel *kernel = call->kernel;
	struct repeat_key key = { kernel->last.location->key, kernel->last.operator_name };
	const struct repeats *repeats = map_find(&parser->repeats, &key);

	if (!call->sources || !kernel->sources ||
	    strnlen(kernel->sources, TRACEBACK_SIZE_MAX) == TRACEBACK_SIZE_MAX)
		return false;
	if (!strcmp(call->sources, kernel->sources))
		return true;
	if (!differ_only_in_numbers(call->sources, kernel->sources))
		return false;
	if (stack.count)
		return parser->entry->listed.items[stack.first + stack.count - 1] ==
		       kernel->last.location;
	return repeats && repeats->count >= kernel->calls;
}

static void locate_kernel_calls(struct parser *parser)
{
	array_each(call, &parser->calls) {
		struct generated_line *line = &parser->entry->lines.items[call->line];

		if (!call->kernel->last.location || !runs_listed_lines(parser, call, line->stack))
			continue;
		line->fused = call->kernel->locations;
		if (!line->stack.count)
			line->stack = only(parser->entry, call->kernel->last.location);
	}
}

static int by_buffer(const void *a, const void *b)
{
	return ORDER_OF(((const struct library_call *)a)->buffer,
			((const struct library_call *)b)->buffer);
}

/* Calls may be reordered, but their results are numbered in the order of the graph. */
static void locate_library_calls(struct inductor_entry *entry, struct operator_uses *uses)
{
	array_sort(&uses->calls, by_buffer);
	for (size_t i = 0; i < uses->calls.count && uses->calls.count == uses->nodes.count; i++) {
		struct generated_line *line = &entry->lines.items[uses->calls.items[i].line];

		if (!line->stack.count)
			line->stack = only(entry, uses->nodes.items[i]);
	}
	array_free(&uses->calls);
	array_free(&uses->nodes);
}

void inductor_entry_parse(struct inductor_entry *entry, const char *pickle, size_t size)
{
	struct inductor_fields fields = inductor_fields_find(pickle, size);
	char *graph = copy_of(fields.graph, size), *code = copy_of(fields.code, size);
	struct parser parser = { entry };
	struct location_range any = parse_traceback(&parser, fields.any_traceback);
	struct operator_uses *uses;

	entry->root = any.count ? entry->listed.items[any.first] : NULL;
	parse_graph(&parser, graph);
	parse_code(&parser, code, &fields);
	locate_kernel_calls(&parser);
	map_each(uses, &parser.operators)
		locate_library_calls(entry, uses);
	map_free(&parser.nodes);
	map_free(&parser.operators);
	map_free(&parser.repeats);
	map_free(&parser.kernels);
	array_free(&parser.calls);
	array_free(&fields.line_map);
	free(graph);
	free(code);
}

const struct generated_line *inductor_entry_line(const struct inductor_entry *entry, uint32_t line)
{
	size_t at = array_bisect(known, &entry->lines, known->line < line);
	const struct generated_line *found =
		at < entry->lines.count ? &entry->lines.items[at] : NULL;

	return found && found->line == line && found->stack.count ? found : NULL;
}

void inductor_entry_free(struct inductor_entry *entry)
{
	string_pool_free(&entry->strings);
	map_free(&entry->locations);
	array_free(&entry->listed);
	array_free(&entry->lines);
}
