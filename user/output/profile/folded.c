// SPDX-License-Identifier: BSD-2-Clause
/* Folded stacks, for flame graphs: "process;outer;inner;kernel nanoseconds", a stack a line. */
#include "base/log.h"
#include "model/loss.h"
#include "model/plumbing.h"
#include "output/output.h"
#include "output/profile/call_path.h"
#include "output/wording.h"

#define PID_LEAD " (pid "

struct folded {
	struct output output;
	struct output_context context;
	struct outfile *file;
	char *losses; /* follows each process's name */
	struct call_path path;
	ARRAY(char) line;
	struct string_pool stacks; /* threads may share one */
	ARRAY(uint64_t) weights;   /* by id in stacks */
};

/* The catalog has escaped newlines, and the separator is escaped here in the same way. Frees name.
 */
static void add_frame(struct folded *folded, char *name)
{
	if (folded->line.count)
		array_push(&folded->line, ';');
	for (const char *at = name; *at; at++) {
		const char *bytes = *at == ';' ? "\\x3b" : (char[]){ *at, '\0' };

		while (*bytes)
			array_push(&folded->line, *bytes++);
	}
	free(name);
}

static char *name_of(const struct path_frame *frame)
{
	char *cell = plumbing_notebook_cell(frame->file), *name;

	if (cell)
		name = alloc_printf("%s (cell %s:%u)", frame->function, cell, frame->line);
	else if (*frame->file && frame->line)
		name = alloc_printf("%s (%s:%u)", frame->function, frame->file, frame->line);
	else if (*frame->file)
		name = alloc_printf("%s (%s)", frame->function, frame->file);
	else
		name = alloc_string(frame->function);
	free(cell);
	return name;
}

/* The format has no comments, and a stack of its own would need a weight that nothing measured. */
static char *describe_losses(const struct summary *summary)
{
	uint64_t total = summary_lost_total(summary);
	char *causes = NULL, *text;

	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		if (summary->lost[cause])
			alloc_append(&causes, "%s%s %lu", causes ? ", " : "", loss_infos[cause].key,
				     summary->lost[cause]);
	}
	text = causes ? alloc_printf(" [%lu record%s lost in the trace: %s]", total, plural(total),
				     causes) :
			alloc_string("");
	free(causes);
	return text;
}

static void add_entry(struct folded *folded, const struct ledger_key *entry, uint64_t ns)
{
	char *process = wording_process(folded->context.catalog, entry->process);
	uint32_t id;

	call_path_set(&folded->path, folded->context.catalog, entry);
	folded->line.count = 0;
	add_frame(folded, alloc_printf("%s%s", process, folded->losses));
	free(process);
	for (size_t i = folded->path.frames.count; i--;)
		add_frame(folded, name_of(&folded->path.frames.items[i]));
	id = string_pool_add(&folded->stacks, folded->line.items, folded->line.count);
	*array_at(&folded->weights, id) += ns;
}

static void folded_finish(struct output *output)
{
	struct folded *folded = container_of(output, struct folded, output);
	enum measure measure = folded->context.weight;

	folded->losses = describe_losses(folded->context.summary);
	array_each(entry, &folded->context.ledger->entries) {
		if ((*entry)->amounts.ns[measure])
			add_entry(folded, &(*entry)->key, (*entry)->amounts.ns[measure]);
	}
	for (size_t id = 1; id < folded->weights.count; id++) {
		char *line = alloc_printf("%s %lu\n", string_pool_text(&folded->stacks, id),
					  folded->weights.items[id]);

		outfile_write(folded->file, line, strlen(line));
		free(line);
	}
	if (!folded->weights.count)
		log_warning("%s is not written, as the trace has no %s%s; try another --weight",
			    outfile_path(folded->file),
			    measure == MEASURE_GPU  ? "device times" :
			    measure == MEASURE_IDLE ? "known idle time" :
						      "waits",
			    folded->losses);
}

static void folded_free(struct output *output)
{
	struct folded *folded = container_of(output, struct folded, output);

	array_free(&folded->path.frames);
	array_free(&folded->line);
	string_pool_free(&folded->stacks);
	array_free(&folded->weights);
	free(folded->losses);
	free(folded);
}

struct output *folded_new(const struct output_context *context, struct outfile *file)
{
	struct folded *folded = alloc_new(struct folded);

	folded->output = (struct output){ .finish = folded_finish, .free = folded_free };
	folded->context = *context;
	folded->file = file;
	return &folded->output;
}

/* Whether the line's root frame is a process, as wording_process() names it. */
static bool has_our_root(const char *line)
{
	const char *pid = memmem(line, strcspn(line, ";\n"), PID_LEAD, strlen(PID_LEAD));
	size_t digits = pid ? strspn(pid + strlen(PID_LEAD), "0123456789") : 0;

	return digits && strspn(pid + strlen(PID_LEAD) + digits, "),");
}

bool folded_recognise(const void *start, size_t size)
{
	const char *line = start;
	bool ours = has_our_root(line);

	/* The last line may be cut anywhere. */
	while (ours && (line = strchr(line, '\n')) && strchr(++line, '\n'))
		ours = has_our_root(line);
	return ours;
}
