// SPDX-License-Identifier: BSD-2-Clause
/* diff BEFORE AFTER. */
#include "diff/diff.h"

#include <argp.h>
#include <errno.h>
#include <math.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/read.h"
#include "diff/gate.h"
#include "diff/own_change.h"
#include "diff/shortfall.h"
#include "output/diff_outcome.h"
#include "output/diff_output.h"
#include "output/failure.h"
#include "output/wording.h"

enum diff_key {
	KEY_JSON = 256,
	KEY_TOP,
	KEY_FAIL_OVER,
	KEY_GATE_ON,
};

struct diff_options {
	struct options common;
	struct gate gate;
};

static const struct argp_option diff_options[] = {
	{ "fail-over", KEY_FAIL_OVER, "PERCENT", 0,
	  "Exit with 1 if a step of any phase that repeats takes over PERCENT more time than before, beyond the noise" },
	{ "gate-on", KEY_GATE_ON, "PHASE", 0,
	  "Hold a phase that comes once to --fail-over too, such as start-up; or all. May be repeated" },
	{ "json", KEY_JSON, NULL, 0, "Print the comparison as JSON" },
	{ "output", 'o', "FILE", 0, "Also write the comparison as one page; FILE ends in .html" },
	{ "top", KEY_TOP, "N", 0, "Rows in each table; the rest are added up (8)" },
	{ 0 },
};

static double parse_percent(struct argp_state *state, const char *text)
{
	size_t digits = strspn(text, "0123456789.");
	char *end;
	double percent = strtod(text, &end);

	if (!digits || end != text + digits || (*end && strcmp(end, "%") != 0) ||
	    !isfinite(percent))
		argp_error(state, "'%s' is not a percentage; write it like 5 or 2.5", text);
	return percent;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct diff_options *options = state->input;
	uint64_t top;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->common;
		break;
	case KEY_FAIL_OVER:
		options->gate.limit = parse_percent(state, text);
		break;
	case KEY_GATE_ON:
		array_push(&options->gate.named, text);
		break;
	case 'o':
		if (!text_ends_with(text, ".html") || options->common.outputs.count)
			argp_error(
				state,
				"give -o once, with a name that ends in .html; --json prints JSON");
		array_push(&options->common.outputs, text);
		break;
	case KEY_JSON:
		options->common.json = true;
		break;
	case KEY_TOP:
		if (units_parse_count(text, 1, UINT32_MAX, &top))
			argp_error(state, "'%s' is not a number of rows; give 1 or more", text);
		options->common.top = top;
		break;
	case ARGP_KEY_ARG:
		array_push(&options->common.inputs, text);
		break;
	case ARGP_KEY_END:
		if (options->common.inputs.count != SIDES)
			argp_error(
				state,
				"give two traces, BEFORE and AFTER; for the ranks of a job, give their directory");
		else if (!strcmp(options->common.inputs.items[BEFORE], "-") &&
			 !strcmp(options->common.inputs.items[AFTER], "-"))
			argp_error(state, "- is standard input, which can be only one of the two");
		else if (options->gate.named.count && isnan(options->gate.limit))
			argp_error(state,
				   "--gate-on needs a limit; add one, such as --fail-over 5");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static void parse(struct diff_options *options, int argc, char **argv)
{
	const struct argp argp = {
		diff_options, parse_option, "BEFORE AFTER",
		"Show what changed between two runs, phase by phase: per step, by line, by kernel and by the cause of idle time. "
		"Each run is anything that `report` reads: a file, a folder or archive of ranks, or - for standard input.\v"
		"Examples:\n"
		"  gputrace-bpf diff slow.gtrace fixed.gtrace\n"
		"  gputrace-bpf diff main.json.gz branch.json.gz --fail-over 5",
		(const struct argp_child[]){ { &options_common }, { 0 } }
	};

	*options = (struct diff_options){
		{ COMMAND_REPORT, .top = TOP_DEFAULT, .selection.to_ns = TIME_NEVER }, { NAN }
	};
	argv[0] = "gputrace-bpf diff";
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, 0, NULL, options);
}

static void log_growth(const struct comparison *phase, const char *subject, double limit)
{
	enum growth growth = comparison_growth(phase, limit);

	if (growth == GROWTH_OF_MEAN)
		log_error("%s takes %.2f%% more time, which is over the %g%% of --fail-over",
			  subject, comparison_percent(phase), limit);
	else if (growth == GROWTH_OF_MEDIAN)
		log_error(
			"%s takes %.2f%% more time in its median step, which is over the %g%% of --fail-over",
			subject, comparison_median_percent(phase), limit);
	else if (growth == GROWTH_WITHIN_NOISE && !diff_noise_is_telling(phase))
		log_warning(
			"%s passes although it takes %.2f%% more time, since its steps vary too much to rule out chance; trace it again, with more steps",
			subject, comparison_percent(phase));
	else if (growth == GROWTH_WITHIN_NOISE)
		log_warning(
			"%s passes although it takes %.2f%% more time, since its steps vary enough to explain %.2f%%; trace more steps, or on a quieter machine",
			subject, comparison_percent(phase), phase->noise.of_mean);
	if (growth >= GROWTH_OF_MEAN &&
	    2 * own_change_without_cpu_ns(phase) > phase->sides[AFTER].totals[TOTAL_TIME] -
							   phase->sides[BEFORE].totals[TOTAL_TIME])
		log_warning(
			"most of that is waiting for a CPU; unless the job itself now runs more threads, trace it again on a quieter machine");
}

static char *name_phase(const struct diff_program *program, const struct comparison *phase)
{
	const struct diff_run *run = &comparison_latest(phase)->run;
	char *text = alloc_printf("%s (%s", diff_run_name(run), comparison_name(phase));

	if (program->worker.place)
		alloc_append(&text, ", %s",
			     wording_rank(run->advice->collector.catalog,
					  run->group->members.items[0]->id)
				     .text);
	alloc_append(&text, ")");
	return text;
}

static bool fails(const struct diff_options *options, const struct diff_program *program,
		  const struct comparison *phase)
{
	char *subject = name_phase(program, phase);

	if (gate_judges(&options->gate, phase)) {
		log_growth(phase, subject, options->gate.limit);
	} else if (phase->objection == OBJECTION_REQUESTED) {
		log_error("%s %s, and --gate-on asks for it", subject, diff_lack(phase));
	} else if (phase->objection == OBJECTION_WORKER) {
		log_error(
			"%s cannot be compared, so --fail-over cannot pass; trace the same loop in each run, with no records lost",
			subject);
	} else if (!phase->is_main && comparison_repeats(phase)) {
		log_warning("--fail-over does not judge %s, %s", subject,
			    phase->obstacle == OBSTACLE_ONE_SIDE ?
				    "which only one run has" :
				    "whose steps cannot be compared");
	}
	free(subject);
	return phase->objection;
}

static void warn_of_shortfall(const struct diff_program *program, enum side side)
{
	const struct catalog *catalog = program->runs[side].advice->collector.catalog;
	struct shortfall shortfall = shortfall_find(program, side);
	char *others;

	if (!shortfall.count || job_has_failed(catalog))
		return;
	others = shortfall.count > 1 ? alloc_printf(", and that %zu more with fewer steps did",
						    shortfall.count - 1) :
				       alloc_string("");
	log_warning(
		"%s of the run %s has %lu step%s against %lu, %s; check that it ran to its end%s",
		wording_rank(catalog, shortfall.process->id).text,
		side == BEFORE ? "before" : "after", shortfall.steps, plural(shortfall.steps),
		shortfall.partner_steps,
		shortfall.process->lost ? "and lost records" :
					  "unlike other processes of its program",
		others);
	free(others);
}

static size_t count_processes(const struct diff_program *program, enum side side)
{
	return program->worker.place ? program->worker.of[side] :
				       program->runs[side].group->members.count;
}

/* Of what the gate cannot see of a program's processes. Its slowest pair stands for its workers. */
static void warn_of_processes(const struct diff_program *program)
{
	const struct comparison *loop = diff_program_main(program);
	const char *name = diff_run_name(&comparison_latest(loop)->run);
	size_t before, after;

	if (program->worker.place > 1)
		return;
	if (!diff_program_is_paired(program)) {
		if (comparison_latest(loop)->steps)
			log_warning("--fail-over does not judge %s, which only the run %s has",
				    name, program->runs[AFTER].group ? "after" : "before");
		return;
	}
	before = count_processes(program, BEFORE);
	after = count_processes(program, AFTER);
	if (before != after)
		log_warning(
			"%s has %zu process%s before and %zu after, so --fail-over judges only %s",
			name, before, plural_es(before), after,
			program->worker.place ? "the slowest of each run" : "the mean of each run");
	warn_of_shortfall(program, BEFORE);
	warn_of_shortfall(program, AFTER);
}

static bool has_phase(const struct diff *diff, const char *name)
{
	array_each(program, &diff->programs) {
		array_each(phase, &program->phases) {
			if (!strcmp(name, comparison_name(phase)))
				return true;
		}
	}
	/* Two runs that both lack a checkpoint, say, agree on it. */
	for (int kind = 0; kind < PHASE_KIND_COUNT; kind++) {
		if (!strcmp(name, phase_kind_names[kind]))
			return true;
	}
	return !strcmp(name, "all");
}

/* A check that cannot be made must not pass. */
static bool is_over(const struct diff_options *options, const struct diff *diff)
{
	bool over = false, judged = false, unlike = false;

	for (enum side side = BEFORE; side < SIDES; side++) {
		if (!job_has_failed(diff->catalogs[side]))
			continue;
		log_error(
			"the job in %s did not finish, so --fail-over cannot pass; trace a run that ends with status 0, and in which no process fails",
			options->common.inputs.items[side]);
		over = true;
	}
	array_each(program, &diff->programs) {
		warn_of_processes(program);
		if (!diff_program_is_paired(program))
			continue;
		judged |= !diff_program_main(program)->obstacle;
		unlike |= diff_program_main(program)->obstacle > OBSTACLE_NOT_TIMED;
		array_each(phase, &program->phases) {
			char *frequency = diff_frequency(program, phase);

			over |= fails(options, program, phase);
			if (frequency)
				log_warning("%s", frequency);
			free(frequency);
		}
	}
	array_each(name, &options->gate.named) {
		if (has_phase(diff, *name))
			continue;
		log_error(
			"neither run has a phase '%s'; give --gate-on a name from the table of phases, or all",
			*name);
		over = true;
	}
	if (!judged)
		log_error(
			"--fail-over has nothing to judge by; %s",
			unlike ?
				"the two runs' steps are not the same thing, so trace the same loop in each, or mark its steps with --step" :
				"trace three steps or more of the same loop in each run, with device times and no records lost");
	return over || !judged;
}

/* Before the runs are read, which can take long. Logs and returns NULL on failure. */
static struct outfile *open_page(const struct options *options)
{
	static const struct output_kind kind = { "a page of ours", html_recognise };

	return outfile_open(options->outputs.items[0], &kind);
}

static int compare(const struct diff_options *options, struct pipeline *const *runs,
		   struct outfile *page)
{
	struct outfile *file = outfile_stdout();
	struct diff diff = { 0 };
	bool failed;
	int error;

	diff_make(&diff, pipeline_advice(runs[BEFORE]), pipeline_advice(runs[AFTER]));
	gate_apply(&options->gate, &diff);
	if (options->common.json)
		json_diff_write(&diff, file);
	else
		text_diff_print(&diff, options->common.top, file);
	error = outfile_close(file);
	if (page) {
		html_diff_write(&diff, pipeline_page(runs[BEFORE]), pipeline_page(runs[AFTER]),
				page);
		outfile_publish(page);
	}
	failed = !isnan(options->gate.limit) && is_over(options, &diff);
	diff_free(&diff);
	return failed || (error && error != -EPIPE) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_diff(int argc, char **argv)
{
	struct pipeline *runs[SIDES] = { 0 };
	struct diff_options options;
	struct outfile *page;
	int status = EXIT_FAILURE;

	parse(&options, argc, argv);
	page = options.common.outputs.count ? open_page(&options.common) : NULL;
	if (page || !options.common.outputs.count)
		runs[BEFORE] =
			read_for_advice(&options.common, options.common.inputs.items[BEFORE]);
	if (runs[BEFORE])
		runs[AFTER] = read_for_advice(&options.common, options.common.inputs.items[AFTER]);
	if (runs[AFTER])
		status = compare(&options, runs, page);
	if (outfile_close(page))
		status = EXIT_FAILURE;
	for (enum side side = BEFORE; side < SIDES; side++) {
		if (runs[side])
			pipeline_close(runs[side]);
	}
	array_free(&options.gate.named);
	options_free(&options.common);
	return status;
}
