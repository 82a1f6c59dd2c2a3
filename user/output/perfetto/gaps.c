// SPDX-License-Identifier: BSD-2-Clause
#include "output/perfetto/gaps.h"

/* Back-to-back kernels are a few microseconds apart, and marking that would bury the real gaps. */
#define GAP_MIN_NS (20 * NS_PER_US)
/* A shorter gap lies between two launches, and its pieces would double the file. */
#define DIVIDED_GAP_MIN_NS (200 * NS_PER_US)

struct pending_gap {
	struct gpu_span span;
	struct wait_origin after;
};

struct process_causes {
	struct track track;
	struct idle_piece open; /* it grows while the next pieces are like it */
	struct {
		uint64_t ns;
		struct idle_piece longest;
	} causes[IDLE_CAUSE_COUNT];	/* within the open piece's gap */
	ARRAY(struct idle_piece) mains; /* for each recent gap, its main cause's longest piece */
};

void gaps_add(struct gaps *gaps, const struct gpu_span *span)
{
	if (span->state != GPU_BUSY && (span->after || span->end_ns - span->start_ns >= GAP_MIN_NS))
		array_push(&gaps->pending,
			   (struct pending_gap){ *span, span->after ? *span->after :
								      (struct wait_origin){ 0 } });
}

static uint64_t length_ns(const struct idle_piece *piece)
{
	return piece->end_ns - piece->start_ns;
}

static void close_piece(struct gaps *gaps, struct process_causes *process)
{
	struct idle_piece *piece = &process->open;

	if (!length_ns(piece))
		return;
	process->causes[piece->cause].ns += length_ns(piece);
	if (length_ns(piece) > length_ns(&process->causes[piece->cause].longest))
		process->causes[piece->cause].longest = *piece;
	if (span_length_ns(piece->gap) >= DIVIDED_GAP_MIN_NS) {
		if (!process->track.uuid)
			process->track =
				tracks_add(gaps->tracks, piece->process, "GPU idle: the cause");
		slices_write_idle_cause(gaps->slices, process->track, piece);
	}
	piece->start_ns = piece->end_ns;
}

static void close_gap(struct gaps *gaps, struct process_causes *process)
{
	enum idle_cause main = IDLE_UNKNOWN;

	close_piece(gaps, process);
	for (enum idle_cause cause = 0; cause < IDLE_CAUSE_COUNT; cause++)
		main = process->causes[cause].ns > process->causes[main].ns ? cause : main;
	if (!process->causes[main].ns)
		return;
	array_push(&process->mains, process->causes[main].longest);
	memset(process->causes, 0, sizeof(process->causes));
}

void gaps_add_cause(struct gaps *gaps, const struct idle_piece *piece)
{
	struct process_causes *process;
	struct idle_piece *open;

	if (span_length_ns(piece->gap) < GAP_MIN_NS || (piece->flags & IDLE_TIMES_MISSING))
		return;
	process = array_at(&gaps->processes, piece->process);
	open = &process->open;
	if (length_ns(open) && open->end_ns == piece->start_ns && open->cause == piece->cause &&
	    open->site == piece->site && open->holder == piece->holder) {
		open->end_ns = piece->end_ns;
	} else {
		close_piece(gaps, process);
		*open = *piece;
	}
	if (piece->end_ns == piece->gap.end_ns)
		close_gap(gaps, process);
}

/* While another GPU of the process works, a gap has no cause of its own. */
static const struct idle_piece *main_cause(const struct process_causes *process,
					   const struct gpu_span *span)
{
	size_t at = array_bisect(piece, &process->mains, piece->gap.end_ns < span->end_ns);
	const struct idle_piece *piece =
		at < process->mains.count ? &process->mains.items[at] : NULL;
	struct span gap = { span->start_ns, span->end_ns };

	return piece && span_length_ns(span_clip(gap, piece->gap)) * 2 > span_length_ns(gap) ?
		       piece :
		       NULL;
}

void gaps_write(struct gaps *gaps)
{
	const struct catalog *catalog = gaps->tracks->catalog;

	array_each(gap, &gaps->pending) {
		uint32_t process = catalog_gpu(catalog, gap->span.gpu)->process;
		const struct idle_piece *cause =
			process < gaps->processes.count ?
				main_cause(&gaps->processes.items[process], &gap->span) :
				NULL;

		gap->span.after = gap->span.after ? &gap->after : NULL;
		slices_write_gap(gaps->slices,
				 tracks_gpu(gaps->tracks, gap->span.gpu, GPU_TRACK_IDLE),
				 &gap->span, cause);
	}
	gaps->pending.count = 0;
	/* A GPU's gap is told only when the work after it has ended, so the last may be needed. */
	array_each(process, &gaps->processes) {
		if (process->mains.count > 1)
			array_remove(&process->mains, 0, process->mains.count - 1);
	}
}

void gaps_finish(struct gaps *gaps)
{
	array_each(process, &gaps->processes)
		close_gap(gaps, process);
	gaps_write(gaps);
}

void gaps_free(struct gaps *gaps)
{
	array_each(process, &gaps->processes)
		array_free(&process->mains);
	array_free(&gaps->processes);
	array_free(&gaps->pending);
}
