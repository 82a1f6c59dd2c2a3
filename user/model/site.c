// SPDX-License-Identifier: BSD-2-Clause
#include "model/site.h"

#include "base/text.h"
#include "model/catalog.h"
#include "model/compiled_names.h"
#include "model/label.h"
#include "model/module_name.h"
#include "model/plumbing.h"

/* How well a frame serves as a site. The innermost of the best rank is chosen. */
enum site_rank {
	RANK_USELESS,
	RANK_PLUMBING,
	RANK_OPERATOR,
	RANK_RANGE,
	RANK_LIBRARY, /* chosen as RANK_OWN is, but shown with a caller of that rank */
	RANK_OWN,
	RANK_USER_CODE,
};

struct pick {
	uint32_t site;
	enum site_rank rank;  /* of that site */
	uint32_t own;	      /* the innermost site in own code, or 0 */
	uint32_t called_from; /* the one before it */
};

/* Each stack's choice follows from its caller's, so a frame costs the same at any depth. */
struct stack_choice {
	struct pick pick;
	struct pick captured, forward; /* among the frames of those earlier calls */
	struct provenance provenance;
	uint32_t range; /* string */
	uint32_t file;	/* string: of the innermost frame that has one */
	uint8_t joint;	/* the kind of the innermost such frame, or 0 */
	bool in_capture;
	bool in_graphed_callable;
	bool range_unknown;
};

struct graph_break {
	uint32_t file, line;
};

struct known_site {
	struct site key;
	uint32_t id;
};

static enum site_rank rank_of_file(struct site_chooser *chooser, const char *path)
{
	static const enum site_rank by_owner[] = {
		[CODE_PLUMBING] = RANK_PLUMBING,
		[CODE_LIBRARY] = RANK_LIBRARY,
		[CODE_OWN] = RANK_OWN,
	};
	enum site_rank rank = by_owner[plumbing_owner(path)];

	if (plumbing_is_generated(path))
		return RANK_USELESS;
	array_each(package, &chooser->user_code) {
		if (plumbing_in_package(path, package->name)) {
			package->seen = true;
			rank = RANK_USER_CODE;
		}
	}
	return rank;
}

static enum site_rank rank_of(struct catalog *catalog, const struct frame *frame,
			      uint32_t caller_file)
{
	uint8_t *rank;

	if (frame->kind == FRAME_OPERATOR)
		return RANK_OPERATOR;
	if (frame->kind == FRAME_RANGE)
		return RANK_RANGE;
	if (!frame->file)
		return RANK_USELESS;
	rank = array_at(&catalog->chooser.file_ranks, frame->file);
	if (!*rank)
		*rank = rank_of_file(&catalog->chooser, catalog_text(catalog, frame->file));
	if (*rank == RANK_LIBRARY &&
	    plumbing_is_launcher_of_compiler(catalog_text(catalog, frame->file),
					     catalog_text(catalog, caller_file)))
		return RANK_USELESS;
	/* A function with no line is shown with the nearest caller that has one. */
	return *rank == RANK_OWN && frame->kind == FRAME_NATIVE && !frame->line ? RANK_LIBRARY :
										  *rank;
}

static bool replaces(enum site_rank inner, enum site_rank outer)
{
	/* Of nested operators the outermost is the one that the program called. */
	if (inner == RANK_OPERATOR && outer == RANK_OPERATOR)
		return false;
	return inner >= outer || (inner == RANK_LIBRARY && outer == RANK_OWN);
}

/* Ties are sorted by site id, so ids follow the frames and not the output that asks first. */
static uint32_t id_of(struct catalog *catalog, struct site site)
{
	struct known_site *known = map_obtain(&catalog->chooser.site_ids, &site, struct known_site);

	if (!known->id) {
		array_push(&catalog->sites, site);
		known->id = catalog->sites.count;
	}
	return known->id;
}

/*
 * A comprehension or a lambda has a frame of its own, which would make two sites of one line. So
 * has the rest of a function after a graph break.
 */
static uint32_t function_of(const struct catalog *catalog, const struct pick *pick,
			    const struct frame *frame)
{
	const struct site *outer = pick->site ? catalog_site(catalog, pick->site) : NULL;
	const char *name = catalog_text(catalog, frame->function);

	if (outer && outer->caller && outer->file != frame->file)
		outer = catalog_site(catalog, outer->caller);
	if (!outer || frame->kind != FRAME_PYTHON || outer->file != frame->file)
		return frame->function;
	if ((outer->line == frame->line && *name == '<') ||
	    compiled_resumes(name, catalog_text(catalog, outer->function)))
		return outer->function;
	return frame->function;
}

static void offer(struct catalog *catalog, struct pick *pick, const struct frame *frame,
		  enum site_rank rank)
{
	if (rank == RANK_USELESS || !replaces(rank, pick->rank))
		return;
	pick->site =
		id_of(catalog, (struct site){ function_of(catalog, pick, frame), frame->file,
					      frame->line, rank == RANK_LIBRARY ? pick->own : 0 });
	pick->rank = rank;
	if (rank == RANK_OWN && pick->own != pick->site) {
		pick->called_from = pick->own;
		pick->own = pick->site;
	}
}

static bool is_earlier(const struct stack_choice *choice)
{
	return choice->in_capture || choice->joint == FRAME_FORWARD;
}

/* The pick among the frames that did the launch itself. */
static struct pick *launching(struct stack_choice *choice)
{
	return choice->in_capture ? &choice->captured : &choice->pick;
}

static void cross_joint(struct stack_choice *choice, enum frame_kind kind)
{
	choice->joint = kind;
	choice->provenance.operator_name = 0;
	if (kind == FRAME_BACKWARD) {
		/* Short of a line, the node says more than the range around backward(). */
		if (launching(choice)->rank < RANK_LIBRARY)
			*launching(choice) = (struct pick){ 0 };
		return;
	}
	choice->forward = (struct pick){ 0 };
	choice->provenance.fused = 0;
	if (kind == FRAME_CAPTURED) {
		choice->in_capture = true;
		choice->captured = (struct pick){ 0 };
	}
}

static bool is_torch_function(const struct catalog *catalog, const struct frame *frame,
			      const char *file, const char *function)
{
	return frame->kind == FRAME_PYTHON &&
	       !strcmp(catalog_text(catalog, frame->function), function) &&
	       text_ends_with(catalog_text(catalog, frame->file), file);
}

static void add_earlier_frame(struct catalog *catalog, struct stack_choice *choice,
			      const struct frame *frame, enum site_rank rank)
{
	bool is_forward = choice->joint == FRAME_FORWARD;

	/* The innermost operator is the one that made the node. */
	if (is_forward && rank == RANK_OPERATOR && choice->forward.rank == RANK_OPERATOR)
		choice->forward.rank = RANK_USELESS;
	/* The line that set such a graph up says less than the one that calls it in each step. */
	if (!is_forward &&
	    is_torch_function(catalog, frame, "cuda/graphs.py", "make_graphed_callables")) {
		choice->captured = (struct pick){ 0 };
		choice->in_graphed_callable = true;
	}
	if (rank != RANK_RANGE &&
	    (is_forward || !choice->in_graphed_callable || rank >= RANK_LIBRARY))
		offer(catalog, is_forward ? &choice->forward : &choice->captured, frame, rank);
}

static uint32_t finer_site(struct catalog *catalog, uint32_t plain, struct site finer)
{
	const struct site *site;

	if (!plain || (!finer.forward && !finer.fused && !finer.called_from))
		return plain;
	site = catalog_site(catalog, plain);
	return id_of(catalog,
		     (struct site){ site->function, site->file, site->line, site->caller, plain,
				    finer.forward, finer.fused, finer.called_from });
}

static void charge(struct catalog *catalog, struct stack_choice *choice)
{
	struct provenance *provenance = &choice->provenance;
	const struct pick *pick = choice->captured.site ? &choice->captured : &choice->pick;
	bool has_line = choice->joint == FRAME_BACKWARD && choice->forward.rank >= RANK_LIBRARY;
	struct site finer = { .forward = has_line ? choice->forward.site : 0,
			      .fused = provenance->fused };

	provenance->captured_at = choice->captured.site;
	provenance->forward = choice->forward.site;
	provenance->line = finer_site(catalog, pick->site, finer);
	finer.called_from = pick->rank == RANK_OWN ? pick->called_from : 0;
	provenance->work = finer_site(catalog, pick->site, finer);
}

static void note_operator(struct catalog *catalog, struct stack_choice *choice, uint32_t name)
{
	struct provenance *provenance = &choice->provenance;

	if (provenance->operator_name &&
	    !compiled_is_region(catalog_text(catalog, provenance->operator_name)))
		return;
	provenance->operator_name = name;
	if (choice->joint == FRAME_BACKWARD ||
	    (choice->joint != FRAME_FORWARD && label_is_autograd_node(catalog_text(catalog, name))))
		provenance->autograd_node = name;
}

/* Returns whether the frame only names another line of its kernel. */
static bool note_compiled(struct catalog *catalog, struct stack_choice *choice,
			  const struct frame *frame)
{
	const char *function = catalog_text(catalog, frame->function);
	struct graph_break key = { frame->file, compiled_break_line(function) };
	uint32_t line;

	if (key.file && key.line)
		map_obtain(&catalog->chooser.graph_breaks, &key, struct graph_break);
	if (!text_starts_with(function, FUSED_PREFIX))
		return false;
	line = id_of(catalog, (struct site){ frame->function, frame->file, frame->line });
	choice->provenance.fused =
		finer_site(catalog, line, (struct site){ .fused = choice->provenance.fused });
	return true;
}

static void note_module(struct catalog *catalog, struct provenance *provenance,
			const struct frame *frame, enum site_rank rank)
{
	provenance->module = module_name_of(catalog, frame) ?: provenance->module;
	/* An imported forward operation has its whole stack. */
	if (frame->kind == FRAME_FORWARD)
		provenance->hides_modules = catalog->trace.source == SOURCE_LIVE;
	else if (is_torch_function(catalog, frame, "autograd/graph.py", "_engine_run_backward") ||
		 (rank == RANK_USELESS && frame->file &&
		  plumbing_is_generated(catalog_text(catalog, frame->file))))
		provenance->hides_modules = true;
}

void site_add_frame(struct catalog *catalog, const struct frame *frame)
{
	struct site_chooser *chooser = &catalog->chooser;
	struct stack_choice choice = { 0 };
	struct provenance *provenance = &choice.provenance;
	enum site_rank rank;

	if (frame->caller)
		choice = chooser->stacks.items[frame->caller - 1];
	rank = rank_of(catalog, frame, choice.file);
	choice.file = frame->file ?: choice.file;
	if (frame->kind == FRAME_PYTHON && note_compiled(catalog, &choice, frame))
		rank = RANK_USELESS;
	if (frame->kind >= FRAME_CAPTURED) {
		cross_joint(&choice, frame->kind);
	} else if (is_earlier(&choice)) {
		add_earlier_frame(catalog, &choice, frame, rank);
	} else if (frame->kind == FRAME_RANGE || frame->kind == FRAME_UNKNOWN_RANGES) {
		choice.range_unknown = frame->kind == FRAME_UNKNOWN_RANGES;
		choice.range = choice.range_unknown ? 0 : frame->function;
	}
	if (!is_earlier(&choice))
		offer(catalog, &choice.pick, frame, rank);
	if (frame->kind == FRAME_OPERATOR)
		note_operator(catalog, &choice, frame->function);
	note_module(catalog, provenance, frame, rank);
	charge(catalog, &choice);
	array_push(&chooser->stacks, choice);
	stack_role_add_frame(catalog, frame);
}

const struct provenance *catalog_provenance_of(const struct catalog *catalog, uint32_t stack)
{
	static const struct provenance none;

	return stack ? &catalog->chooser.stacks.items[stack - 1].provenance : &none;
}

bool catalog_frame_is_earlier(const struct catalog *catalog, uint32_t frame)
{
	return is_earlier(&catalog->chooser.stacks.items[frame - 1]);
}

uint32_t catalog_site_of(const struct catalog *catalog, uint32_t stack)
{
	return stack ? catalog->chooser.stacks.items[stack - 1].pick.site : 0;
}

bool catalog_site_is_library(const struct catalog *catalog, uint32_t stack)
{
	return stack && catalog->chooser.stacks.items[stack - 1].pick.rank == RANK_LIBRARY;
}

bool catalog_site_is_own(const struct catalog *catalog, uint32_t stack)
{
	return stack && catalog->chooser.stacks.items[stack - 1].pick.rank >= RANK_OWN;
}

bool catalog_frame_is_of_library(const struct catalog *catalog, uint32_t frame)
{
	uint32_t file = catalog_frame(catalog, frame)->file;

	return file && array_get(&catalog->chooser.file_ranks, file) < RANK_OWN;
}

bool catalog_site_breaks_graph(const struct catalog *catalog, uint32_t id)
{
	const struct site *site = catalog_site(catalog, id);
	struct graph_break key = { site->file, site->line };

	return map_find(&catalog->chooser.graph_breaks, &key);
}

uint32_t catalog_range_of(const struct catalog *catalog, uint32_t stack)
{
	return stack ? catalog->chooser.stacks.items[stack - 1].range : 0;
}

bool catalog_range_is_unknown(const struct catalog *catalog, uint32_t stack)
{
	return stack && catalog->chooser.stacks.items[stack - 1].range_unknown;
}

void site_chooser_free(struct site_chooser *chooser)
{
	array_free(&chooser->user_code);
	array_free(&chooser->stacks);
	array_free(&chooser->file_ranks);
	map_free(&chooser->site_ids);
	map_free(&chooser->graph_breaks);
	stack_roles_free(&chooser->roles);
}
