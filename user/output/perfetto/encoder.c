// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/encoder.h"

#include "output/output.h"

#define SEQUENCE_ID 1
/* TraceFile.packet, with a length. */
#define PACKET_TAG 0x0a

enum text_table {
	TABLE_CATEGORIES,
	TABLE_EVENT_NAMES,
	TABLE_ANNOTATION_NAMES,
	TABLE_ANNOTATION_TEXTS,
};

struct interned {
	struct interned_key {
		const char *text;
		uintptr_t table;
	} key;
	uint64_t iid;
};

static void spool_event(struct encoder *encoder, struct spooled_header header)
{
	encoder->spooled_from_ns = encoder->spooled_from_ns ?: header.time_ns;
	spooled_add(&encoder->spooled, header, encoder->packed.items);
}

static void put_packet(struct encoder *encoder, uint32_t process, TracePacket *packet)
{
	const TrackEvent *event = packet->track_event;
	TraceFile file = TRACE_FILE__INIT;
	size_t size;

	packet->sequence_id = SEQUENCE_ID;
	file.packet = packet;
	size = trace_file__get_packed_size(&file);
	array_reserve(&encoder->packed, size);
	trace_file__pack(&file, encoder->packed.items);
	if (process && !*array_at(&encoder->admitted, process))
		spool_write(&encoder->parked, process, encoder->packed.items, size);
	else if (process && event && encoder->spool_from_bytes &&
		 outfile_size(encoder->file) >= encoder->spool_from_bytes)
		spool_event(encoder, (struct spooled_header){ packet->timestamp, event->track_uuid,
							      size, event->type });
	else
		outfile_write(encoder->file, encoder->packed.items, size);
}

/* Timestamps stay those of the other outputs. An imported clock passes for Perfetto's default. */
static void start_sequence(struct encoder *encoder)
{
	const struct trace *trace = encoder->trace;
	ClockReading own = CLOCK_READING__INIT, wall = CLOCK_READING__INIT;
	ClockReading *readings[] = { &own, &wall };
	ClockSnapshot snapshot = CLOCK_SNAPSHOT__INIT;
	PacketDefaults defaults = PACKET_DEFAULTS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	own.clock = trace->source == SOURCE_LIVE ? TRACE_CLOCK__MONOTONIC : TRACE_CLOCK__BOOTTIME;
	own.timestamp = trace->start_ns;
	wall.clock = TRACE_CLOCK__REALTIME;
	wall.timestamp = trace->start_unix_ns;
	snapshot.readings = readings;
	snapshot.n_readings = trace->start_unix_ns ? 2 : 1;
	snapshot.primary_clock = own.clock;
	defaults.clock = own.clock;
	packet.clock_snapshot = &snapshot;
	packet.defaults = &defaults;
	packet.sequence_flags = TRACE_PACKET__FLAG__STATE_CLEARED;
	put_packet(encoder, 0, &packet);
	encoder->started = true;
}

/* Perfetto's own writers put more into their first packet, which here is under 128 bytes. */
bool perfetto_recognise(const void *start, size_t size)
{
	const uint8_t *bytes = start;
	bool whole = size > 2 && bytes[0] == PACKET_TAG && bytes[1] < MIN(size - 1, 0x80);
	TracePacket *packet = whole ? trace_packet__unpack(NULL, bytes[1], bytes + 2) : NULL;
	const ClockSnapshot *snapshot = packet ? packet->clock_snapshot : NULL;
	bool ours = snapshot && packet->defaults && !packet->has_timestamp &&
		    !packet->base.n_unknown_fields && !packet->defaults->base.n_unknown_fields &&
		    packet->sequence_id == SEQUENCE_ID &&
		    packet->sequence_flags == TRACE_PACKET__FLAG__STATE_CLEARED &&
		    snapshot->n_readings <= 2 && snapshot->primary_clock == packet->defaults->clock;

	trace_packet__free_unpacked(packet, NULL);
	return ours;
}

static void write_packet(struct encoder *encoder, uint32_t process, TracePacket *packet)
{
	if (!encoder->started)
		start_sequence(encoder);
	packet->sequence_flags = TRACE_PACKET__FLAG__NEEDS_STATE;
	put_packet(encoder, process, packet);
}

/* In a packet of its own, since the event that first uses a text may be parked. */
static void define_text(struct encoder *encoder, const struct interned *interned)
{
	InternedText entry = INTERNED_TEXT__INIT, *entries = &entry;
	InternedData data = INTERNED_DATA__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	entry.iid = interned->iid;
	entry.text = (char *)interned->key.text;
	data.categories = data.event_names = &entries;
	data.annotation_names = data.annotation_texts = &entries;
	data.n_categories = interned->key.table == TABLE_CATEGORIES;
	data.n_event_names = interned->key.table == TABLE_EVENT_NAMES;
	data.n_annotation_names = interned->key.table == TABLE_ANNOTATION_NAMES;
	data.n_annotation_texts = interned->key.table == TABLE_ANNOTATION_TEXTS;
	packet.interned_data = &data;
	write_packet(encoder, 0, &packet);
}

static uint64_t intern(struct encoder *encoder, enum text_table table, const char *text)
{
	struct interned_key key = { text, table };
	struct interned *interned = map_obtain(&encoder->interned, &key, struct interned);

	if (!interned->iid) {
		interned->iid = map_count(&encoder->interned);
		define_text(encoder, interned);
	}
	return interned->iid;
}

static void write_event(struct encoder *encoder, struct track track, uint64_t time_ns,
			TrackEvent__Type type, TrackEvent *message)
{
	TracePacket packet = TRACE_PACKET__INIT;

	message->type = type;
	message->track_uuid = track.uuid;
	packet.has_timestamp = true;
	packet.timestamp = time_ns;
	packet.track_event = message;
	write_packet(encoder, track.process, &packet);
}

void encoder_admit(struct encoder *encoder, uint32_t process)
{
	bool *admitted = array_at(&encoder->admitted, process);

	if (!*admitted)
		spool_copy(&encoder->parked, process, encoder->file);
	*admitted = true;
}

void encoder_describe(struct encoder *encoder, uint32_t process, TrackDescriptor *descriptor)
{
	TracePacket packet = TRACE_PACKET__INIT;

	packet.track_descriptor = descriptor;
	write_packet(encoder, process, &packet);
}

void encoder_count(struct encoder *encoder, struct track track, uint64_t time_ns, int64_t value)
{
	TrackEvent message = TRACK_EVENT__INIT;

	message.has_counter_value = true;
	message.counter_value = value;
	write_event(encoder, track, time_ns, TRACK_EVENT__TYPE__COUNTER, &message);
}

void encoder_end_slice(struct encoder *encoder, struct track track, uint64_t time_ns)
{
	TrackEvent message = TRACK_EVENT__INIT;

	write_event(encoder, track, time_ns, TRACK_EVENT__TYPE__END, &message);
}

void encoder_free(struct encoder *encoder)
{
	map_free(&encoder->interned);
	array_free(&encoder->packed);
	array_free(&encoder->admitted);
	spool_free(&encoder->parked);
	spooled_free(&encoder->spooled);
}

void event_init(struct event *event, struct encoder *encoder, const char *category,
		const char *name)
{
	event->encoder = encoder;
	event->item_count = 0;
	event->message = (TrackEvent)TRACK_EVENT__INIT;
	event->message.annotations = event->annotation_list;
	event->message.has_category_iid = true;
	event->message.category_iid = intern(encoder, TABLE_CATEGORIES, category);
	event->message.has_name_iid = true;
	event->message.name_iid = intern(encoder, TABLE_EVENT_NAMES, name);
}

static Annotation *annotate(struct event *event, const char *key, Annotation__ValueCase kind)
{
	size_t index = event->message.n_annotations;
	Annotation *annotation;

	if (index == EVENT_ANNOTATIONS_MAX)
		return NULL;
	annotation = &event->annotations[index];
	*annotation = (Annotation)ANNOTATION__INIT;
	annotation->name_iid = intern(event->encoder, TABLE_ANNOTATION_NAMES, key);
	annotation->value_case = kind;
	event->annotation_list[event->message.n_annotations++] = annotation;
	return annotation;
}

void event_flag(struct event *event, const char *key, bool value)
{
	Annotation *annotation = value ? annotate(event, key, ANNOTATION__VALUE_FLAG) : NULL;

	if (annotation)
		annotation->flag = true;
}

void event_number(struct event *event, const char *key, uint64_t value)
{
	Annotation *annotation = annotate(event, key, ANNOTATION__VALUE_NUMBER);

	if (annotation)
		annotation->number = value;
}

void event_text(struct event *event, const char *key, const char *text)
{
	Annotation *annotation = text ? annotate(event, key, ANNOTATION__VALUE_TEXT_IID) : NULL;

	if (annotation)
		annotation->text_iid = intern(event->encoder, TABLE_ANNOTATION_TEXTS, text);
}

/* Returns the array's items, after cutting *count to what fits. */
static AnnotationItem *annotate_array(struct event *event, const char *key, size_t *count,
				      AnnotationItem__ValueCase kind)
{
	size_t first = event->item_count, fitting = MIN(*count, EVENT_ITEMS_MAX - first);
	Annotation *annotation = fitting ? annotate(event, key, ANNOTATION__VALUE__NOT_SET) : NULL;

	*count = annotation ? fitting : 0;
	if (!annotation)
		return NULL;
	annotation->items = &event->item_list[first];
	annotation->n_items = fitting;
	for (; event->item_count < first + fitting; event->item_count++) {
		AnnotationItem *item = &event->items[event->item_count];

		*item = (AnnotationItem)ANNOTATION_ITEM__INIT;
		item->value_case = kind;
		event->item_list[event->item_count] = item;
	}
	return &event->items[first];
}

void event_numbers(struct event *event, const char *key, const uint32_t *values, size_t count)
{
	AnnotationItem *items = annotate_array(event, key, &count, ANNOTATION_ITEM__VALUE_NUMBER);

	for (size_t i = 0; i < count; i++)
		items[i].number = values[i];
}

void event_texts(struct event *event, const char *key, const char *const *texts, size_t count)
{
	AnnotationItem *items = annotate_array(event, key, &count, ANNOTATION_ITEM__VALUE_TEXT_IID);

	for (size_t i = 0; i < count; i++)
		items[i].text_iid = intern(event->encoder, TABLE_ANNOTATION_TEXTS, texts[i]);
}

void event_start_arrows(struct event *event, uint64_t *ids, size_t count)
{
	event->message.flow_ids = ids;
	event->message.n_flow_ids = count;
}

void event_end_arrow(struct event *event, uint64_t *id)
{
	event->message.terminating_flow_ids = id;
	event->message.n_terminating_flow_ids = 1;
}

void event_begin_slice(struct event *event, struct track track, uint64_t time_ns)
{
	write_event(event->encoder, track, time_ns, TRACK_EVENT__TYPE__BEGIN, &event->message);
}

void event_write(struct event *event, struct track track, uint64_t start_ns, uint64_t end_ns)
{
	if (start_ns == end_ns) {
		write_event(event->encoder, track, start_ns, TRACK_EVENT__TYPE__INSTANT,
			    &event->message);
		return;
	}
	event_begin_slice(event, track, start_ns);
	encoder_end_slice(event->encoder, track, end_ns);
}
