// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/range_names.h"

#include <ctype.h>

#include "agent_channel.h"

#define SHOWN_BYTES_MAX (16 << 20)
/* What a string takes beside its text. */
#define STRING_OVERHEAD 48
/* With no stacks a range is a site, which costs the analysis far more than a frame. */
#define FRAMES_PER_NAME 4
#define HEX_LETTERS "abcdefABCDEF"

static size_t span_of(const char *text, int (*belongs)(int letter))
{
	size_t length = 0;

	while (belongs((unsigned char)text[length]))
		length++;
	return length;
}

static void keep_whole(char *folded, const char *text)
{
	stpcpy(folded, text);
}

/* A word with a digit in it is an id, and so are the words after its hyphens, as in a UUID. */
static void fold_ids(char *folded, const char *text)
{
	while (*text) {
		size_t word = span_of(text, isalnum), letters = span_of(text, isalpha);
		bool is_numbered = letters + span_of(text + letters, isdigit) == word &&
				   strspn(text, HEX_LETTERS) < letters;

		if (letters == word) {
			folded = mempcpy(folded, text, word ?: 1);
			text += word ?: 1;
			continue;
		}
		folded = mempcpy(folded, text, is_numbered ? letters : 0);
		*folded++ = '#';
		for (text += word; *text == '-' && isalnum((unsigned char)text[1]);)
			text += 1 + span_of(text + 1, isalnum);
	}
	*folded = '\0';
}

static void keep_first_word(char *folded, const char *text)
{
	size_t letters = span_of(text, isalpha);

	stpcpy(mempcpy(folded, text, letters), !text[letters] ? "" : letters ? " #" : "#");
}

/* Each takes new names until the process has so many frames. */
static const struct {
	void (*fold)(char *folded, const char *text);
	size_t limit;
} foldings[] = {
	{ keep_whole, 1 << 16 },
	{ fold_ids, 3 << 15 },
	{ keep_first_word, 1 << 17 },
};

uint32_t range_names_for_stack(struct range_names *names, struct definer *definer, const char *text,
			       size_t frames)
{
	size_t used = MAX(frames, FRAMES_PER_NAME * map_count(&names->in_stacks));
	char folded[AGENT_RANGE_NAME_MAX + sizeof(" #")];

	for (size_t i = 0; i < LENGTH_OF(foldings); i++) {
		uint32_t id;

		foldings[i].fold(folded, text);
		if (used < foldings[i].limit) {
			id = definer_string(definer, folded);
			return *map_obtain(&names->in_stacks, &id, uint32_t);
		}
		id = string_pool_find(&definer->strings, folded);
		if (id && map_find(&names->in_stacks, &id))
			return id;
	}
	return definer_string(definer, "#");
}

uint32_t range_names_for_display(struct range_names *names, struct definer *definer,
				 const char *text, size_t frames)
{
	uint32_t id = string_pool_find(&definer->strings, text);

	if (id)
		return id;
	if (names->shown_bytes >= SHOWN_BYTES_MAX)
		return range_names_for_stack(names, definer, text, frames);
	names->shown_bytes += strlen(text) + STRING_OVERHEAD;
	return definer_string(definer, text);
}

void range_names_free(struct range_names *names)
{
	map_free(&names->in_stacks);
}
