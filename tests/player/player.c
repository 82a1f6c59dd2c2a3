// SPDX-License-Identifier: BSD-2-Clause
#include "player.h"

#include <ctype.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "capture/join/join.h"
#include "capture/join/tap_format.h"
#include "model/cuda_call.h"
#include "parser.h"

#define IDS_MAX (1 << 20)

struct line {
	enum tap_kind kind;
	uint64_t now_ns;
	uint32_t pid;
	const char *text; /* "" if it has none */
	union {
		struct tap_numbers numbers;
		struct frame frame;
		struct probe_header header;
		struct probe_thread thread;
		struct probe_call call;
		struct probe_return returned;
		struct thread_state state;
		struct agent_entry_event entry;
		struct agent_call log;
		struct agent_polls polls;
		struct agent_report report;
	} of;
};

struct played_process {
	uint32_t pid;
	struct join_process *joined;
	struct agent_report report;
};

struct player {
	struct sink *sink;
	char *rest;
	size_t line_number;
	struct join *join;
	bool stopped;
	struct map processes;
	const struct played_process *parsed; /* whose records the parser had last */
	uint32_t parsed_version;
	/* Ours, by the capture's. Each API number is one more than it is. */
	uint16_t apis[API_ROWS_MAX];
	ARRAY(uint32_t) strings;
	ARRAY(uint32_t) frames;
};

static unsigned int our_api(const struct player *player, uint64_t theirs)
{
	unsigned int row = API_ROW(theirs) < API_ROWS_MAX ? player->apis[API_ROW(theirs)] : 0;

	return row ? row - 1 + API_IS_PER_THREAD(theirs) : API_NONE;
}

/* Those that an older capture lacks are 0. */
static uint64_t next_number(char **text)
{
	return **text == ' ' && isdigit((unsigned char)(*text)[1]) ? strtoull(*text, text, 10) : 0;
}

static bool read_line(struct player *player, struct line *line)
{
	char *text = strsep(&player->rest, "\n"), *fields = strsep(&text, "\t");
	size_t length = strcspn(fields, " ");

	player->line_number++;
	memset(line, 0, sizeof(*line));
	line->text = text ?: "";
	while (line->kind < TAP_KIND_COUNT &&
	       (strlen(tap_layouts[line->kind].word) != length ||
		strncmp(tap_layouts[line->kind].word, fields, length)))
		line->kind++;
	if (line->kind == TAP_KIND_COUNT)
		return false;
	fields += length;
	line->now_ns = next_number(&fields);
	line->pid = next_number(&fields);
	for (const struct tap_field *field = tap_layouts[line->kind].fields; field->size; field++) {
		uint64_t value = next_number(&fields);

		if (field->is_bool && value > 1)
			return false;
		value = field->is_api ? our_api(player, value) : value;
		memcpy((char *)&line->of + field->offset, &value, field->size);
	}
	return !*fields && line->now_ns && line->now_ns < TIME_MAX_NS;
}

static bool is_sound_return(const struct probe_return *event)
{
	return event->count && (!event->other_count || event->other_api != API_NONE);
}

static bool read_thread(void *context, uint32_t kernel_tid, struct thread_state *state)
{
	struct player *player = context;
	struct line line;

	if (!player->rest || !text_starts_with(player->rest, tap_layouts[TAP_THREAD_STATE].word) ||
	    !read_line(player, &line))
		return false;
	*state = line.of.state;
	return is_sound_return(&state->pending);
}

static bool play_definition(struct player *player, const struct line *line)
{
	struct definer *definer = join_definer(player->join);
	struct frame frame = line->of.frame;

	if (line->kind == TAP_STRING && line->of.numbers.first < IDS_MAX) {
		*array_at(&player->strings, line->of.numbers.first) =
			definer_string(definer, line->text);
		return true;
	}
	if (line->kind != TAP_FRAME || frame.id >= IDS_MAX || frame.kind >= FRAME_KIND_COUNT)
		return false;
	frame.caller = array_get(&player->frames, frame.caller);
	frame.function = array_get(&player->strings, frame.function);
	frame.file = array_get(&player->strings, frame.file);
	*array_at(&player->frames, frame.id) = definer_frame(definer, frame);
	return true;
}

static bool play_probe_event(struct player *player, struct join_process *joined, struct line *line)
{
	static const uint8_t types[] = { [TAP_THREAD] = PROBE_THREAD,
					 [TAP_THREAD_EXIT] = PROBE_THREAD_EXIT,
					 [TAP_CALL] = PROBE_CALL,
					 [TAP_RETURN] = PROBE_RETURN };

	if (player->stopped || line->of.header.time_ns > line->now_ns ||
	    (line->kind == TAP_CALL && line->of.header.api == API_NONE) ||
	    (line->kind == TAP_RETURN && !is_sound_return(&line->of.returned)))
		return false;
	if (line->kind == TAP_THREAD)
		memcpy(line->of.thread.name, line->text, strnlen(line->text, THREAD_NAME_SIZE));
	line->of.header.type = types[line->kind];
	join_probe_event(joined, &line->of.header);
	return true;
}

static bool play_cupti_record(struct player *player, struct played_process *process,
			      const struct line *line)
{
	size_t digits = strspn(line->text, "0123456789abcdef");
	uint8_t record[PARSER_RECORD_MAX] = { 0 };
	/* A record can come before the first report. */
	uint32_t version = process->report.cupti_version ?: CUPTI_VERSION_12_4;

	if (digits > 2 * sizeof(record) || (line->text[digits] && line->text[digits] != ' '))
		return false;
	for (size_t i = 0; i < digits / 2; i++)
		record[i] =
			strtoul((char[]){ line->text[2 * i], line->text[2 * i + 1], 0 }, NULL, 16);
	if (player->parsed != process || player->parsed_version != version)
		parser_begin(version);
	player->parsed = process;
	player->parsed_version = version;
	parser_parse(record, line->text[digits] ? line->text + digits + 1 : NULL,
		     line->of.numbers.second, join_agent_record, process->joined);
	return true;
}

static void take_report(const struct player *player, struct played_process *process,
			const struct line *line)
{
	process->report = line->of.report;
	for (size_t theirs = 0; line->text[theirs]; theirs++) {
		if (our_api(player, theirs) != API_NONE)
			process->report.logged[our_api(player, theirs)] = line->text[theirs] == '1';
	}
}

static void end_process(struct player *player, struct played_process *process, uint64_t end_ns)
{
	join_end_process(process->joined, end_ns);
	map_delete(&player->processes, process);
	player->parsed = NULL;
}

static bool play_for_process(struct player *player, struct played_process *process,
			     struct line *line)
{
	const struct tap_numbers *numbers = &line->of.numbers;
	struct join_process *joined = process->joined;

	if (line->kind == TAP_LATE)
		join_set_late(joined, numbers->first);
	else if (line->kind == TAP_SOURCES)
		join_set_sources(joined, -1, numbers->first);
	else if (line->kind == TAP_STACK || line->kind == TAP_AGENT_STACK)
		join_stack(joined,
			   &(struct probe_stack){
				   { .tid = numbers->first,
				     .flags = line->kind == TAP_STACK ? 0 : PROBE_BY_AGENT },
				   numbers->second },
			   (struct resolved_stack){ array_get(&player->frames, numbers->third) });
	else if (line->kind == TAP_EXPECT_AGENT)
		(numbers->first ? join_note_restart : join_expect_agent)(joined);
	else if (line->kind == TAP_ENTRY)
		join_agent_record(joined, &(struct agent_record){ .type = AGENT_RECORD_ENTRY,
								  .entry = line->of.entry });
	else if (line->kind == TAP_LAUNCH)
		join_agent_record(joined, &(struct agent_record){ .type = AGENT_RECORD_LAUNCH,
								  .entry = line->of.entry });
	else if (line->kind == TAP_LOG)
		join_agent_record(joined, &(struct agent_record){ .type = AGENT_RECORD_CALL,
								  .call = line->of.log });
	else if (line->kind == TAP_POLLS)
		join_agent_record(joined, &(struct agent_record){ .type = AGENT_RECORD_POLLS,
								  .polls = line->of.polls });
	else if (line->kind == TAP_REPORT)
		take_report(player, process, line);
	else if (line->kind == TAP_REPORTED)
		join_agent_report(joined, &process->report, numbers->first, numbers->second);
	else if (line->kind == TAP_END)
		end_process(player, process, MIN(numbers->first, line->now_ns));
	else if (line->kind == TAP_CUPTI_RECORD)
		return play_cupti_record(player, process, line);
	else
		return line->kind >= TAP_THREAD && line->kind <= TAP_RETURN &&
		       play_probe_event(player, joined, line);
	return true;
}

static void stop(struct player *player, uint64_t end_ns)
{
	if (!player->stopped)
		join_stop(player->join, end_ns);
	player->stopped = true;
}

static bool play_before_start(struct player *player, const struct line *line)
{
	unsigned int api = cuda_call_find(line->text);
	uint64_t number = line->of.numbers.first;

	if (line->kind == TAP_START && number <= line->now_ns)
		player->join = join_new(player->sink, number, read_thread, player);
	else if (line->kind == TAP_API && API_ROW(number) < API_ROWS_MAX)
		player->apis[API_ROW(number)] = api == API_NONE ? 0 : 2 * API_ROW(api) + 1;
	else
		return false;
	return true;
}

static bool play_line(struct player *player, struct line *line)
{
	struct played_process *process = map_find(&player->processes, &line->pid);
	const struct tap_numbers *numbers = &line->of.numbers;
	uint64_t time_ns = MIN(numbers->first, line->now_ns);

	if (!player->join)
		return play_before_start(player, line);
	if (process)
		return play_for_process(player, process, line);
	if (line->kind == TAP_PROCESS && line->pid)
		map_obtain(&player->processes, &line->pid, struct played_process)->joined =
			join_add_process(player->join, line->pid, time_ns);
	else if (line->kind == TAP_DROPS)
		join_note_drops(player->join, numbers->first, numbers->second,
				MIN(numbers->third, line->now_ns));
	else if (line->kind == TAP_FLUSH)
		join_flush(player->join, time_ns);
	else if (line->kind == TAP_STOPPING)
		join_begin_stop(player->join, time_ns);
	else if (line->kind == TAP_STOP)
		stop(player, time_ns);
	else
		/* A join that has changed since need not ask the kernel what that one did. */
		return line->kind == TAP_THREAD_STATE || play_definition(player, line);
	return true;
}

size_t player_play(char *text, struct sink *sink, uint64_t *now_ns)
{
	struct player player = { sink, .line_number = 1 };
	bool sound = text_starts_with(text, TAP_MAGIC);
	struct played_process *process;
	struct line line;

	player.rest = sound ? text + strlen(TAP_MAGIC) : NULL;
	while (sound && player.rest && *player.rest) {
		sound = read_line(&player, &line);
		if (sound && line.kind == TAP_CUT) {
			log_warning(
				"the capture was full and lacks its last %lu events, so the recording ends early",
				line.of.numbers.first);
			break;
		}
		*now_ns = sound ? MAX(*now_ns, line.now_ns) : *now_ns;
		sound = sound && play_line(&player, &line);
	}
	if (player.join)
		stop(&player, *now_ns);
	map_each(process, &player.processes)
		end_process(&player, process, *now_ns);
	if (player.join)
		join_finish(player.join);
	map_free(&player.processes);
	array_free(&player.strings);
	array_free(&player.frames);
	return sound ? 0 : player.line_number;
}
