// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/spooled.h"

#include "base/map.h"

#define SAMPLE_BYTES_LEAST 256
#define SAMPLES_MAX (1 << 16)

struct bytes {
	ARRAY(char) all;
};

/* The slices of one track that have begun, with nothing of them in a window so far. */
struct unwritten {
	uint64_t track;
	struct bytes packets;
	ARRAY(struct beginning {
		uint64_t time_ns;
		size_t at;
	})
	beginnings;
};

struct release {
	const struct windows *windows;
	struct outfile *file;
	struct bytes unread;
	struct map tracks;
};

static void append(struct bytes *bytes, const void *more, size_t size)
{
	array_reserve(&bytes->all, bytes->all.count + size + 1);
	memcpy(bytes->all.items + bytes->all.count, more, size);
	bytes->all.count += size;
}

void spooled_add(struct spooled_events *spooled, struct spooled_header header, const void *packet)
{
	spool_write(&spooled->spool, 0, &header, sizeof(header));
	spool_write(&spooled->spool, 0, packet, header.size);
	spooled->bytes += header.size;
	spooled->sample_bytes = spooled->sample_bytes ?: SAMPLE_BYTES_LEAST;
	while (spooled->samples.count < spooled->bytes / spooled->sample_bytes)
		array_push(&spooled->samples, header.time_ns);
	if (spooled->samples.count < SAMPLES_MAX)
		return;
	spooled->sample_bytes *= 2;
	spooled->samples.count /= 2;
	for (size_t i = 0; i < spooled->samples.count; i++)
		spooled->samples.items[i] = spooled->samples.items[2 * i + 1];
}

static bool touches(const struct windows *windows, uint64_t start_ns, uint64_t end_ns)
{
	size_t next = array_bisect(window, &windows->spans, window->end_ns < start_ns);

	return next < windows->spans.count && windows->spans.items[next].start_ns <= end_ns;
}

uint64_t spooled_bytes_within(const struct spooled_events *spooled, const struct windows *windows)
{
	uint64_t bytes = 0;

	array_each(time_ns, &spooled->samples)
		bytes += touches(windows, *time_ns, *time_ns) ? spooled->sample_bytes : 0;
	return bytes;
}

static void release_event(struct release *release, const struct spooled_header *event,
			  const char *packet)
{
	struct unwritten *open = map_obtain(&release->tracks, &event->track, struct unwritten);
	bool ends = event->type == TRACK_EVENT__TYPE__END;
	const struct beginning *innermost =
		open->beginnings.count ? array_last(&open->beginnings) : NULL;

	if ((ends && !innermost) ||
	    touches(release->windows, ends ? innermost->time_ns : event->time_ns, event->time_ns)) {
		if (innermost)
			outfile_write(release->file, open->packets.all.items,
				      open->packets.all.count);
		outfile_write(release->file, packet, event->size);
		open->packets.all.count = open->beginnings.count = 0;
	} else if (ends) {
		open->packets.all.count = innermost->at;
		open->beginnings.count--;
	} else if (event->type == TRACK_EVENT__TYPE__BEGIN) {
		array_push(&open->beginnings,
			   (struct beginning){ event->time_ns, open->packets.all.count });
		append(&open->packets, packet, event->size);
	}
}

static void release_block(void *context, const void *block, size_t size)
{
	struct release *release = context;
	struct spooled_header event;
	size_t at = 0;

	append(&release->unread, block, size);
	for (; release->unread.all.count - at >= sizeof(event); at += sizeof(event) + event.size) {
		memcpy(&event, release->unread.all.items + at, sizeof(event));
		if (release->unread.all.count - at - sizeof(event) < event.size)
			break;
		release_event(release, &event, release->unread.all.items + at + sizeof(event));
	}
	array_remove(&release->unread.all, 0, at);
}

void spooled_release(struct spooled_events *spooled, const struct windows *windows,
		     struct outfile *file)
{
	struct release release = { windows, file };
	struct unwritten *open;

	spool_read(&spooled->spool, 0, file, release_block, &release);
	map_each(open, &release.tracks) {
		array_free(&open->packets.all);
		array_free(&open->beginnings);
	}
	map_free(&release.tracks);
	array_free(&release.unread.all);
}

void spooled_free(struct spooled_events *spooled)
{
	spool_free(&spooled->spool);
	array_free(&spooled->samples);
}
