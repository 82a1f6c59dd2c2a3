// SPDX-License-Identifier: BSD-2-Clause
#include "model/source_filter.h"

#include "model/source_text.h"

const struct record *source_filter_apply(struct source_filter *filter, const struct record *record)
{
	if (record->type == RECORD_STRING)
		*array_at(&filter->languages, record->string.id) =
			source_language_of(record->string.text);
	if (record->type != RECORD_SOURCE_LINE)
		return record;
	free(filter->text);
	filter->text = source_statement_alone(
		record->source_line.text, array_get(&filter->languages, record->source_line.file));
	filter->record = *record;
	filter->record.source_line.text = filter->text;
	return filter->text ? &filter->record : NULL;
}

void source_filter_free(struct source_filter *filter)
{
	array_free(&filter->languages);
	free(filter->text);
}
