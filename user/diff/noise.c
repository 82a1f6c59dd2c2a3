// SPDX-License-Identifier: BSD-2-Clause
/*
 * Neighbouring steps are not independent, since what disturbs one mostly disturbs the next. So the
 * spread is taken over batches of steps. A batch holds whole rounds of any pattern that the program
 * repeats, such as a checkpoint in every 25th step, which is therefore no noise.
 */
#include "diff/noise.h"

#include <math.h>

#define BATCHES 10
#define PERIOD_MAX 1024
#define ROUNDS_MIN 3
/* A period is the program's if steps that are so far apart differ this much less than neighbours.
 */
#define PERIOD_VARIANCE_SHARE 0.25
/* For normal values: from the median distance to their deviation, and to a median's error. */
#define DEVIATION_FACTOR 1.4826
#define MEDIAN_ERROR_FACTOR (DEVIATION_FACTOR * 1.2533)

/* Standard errors, as shares of the mean and of the median. */
struct errors {
	double of_mean, of_median, of_neighbours;
	double of_edge; /* the most that ending in mid-round can add to the mean */
	size_t batches;
};

static double mean_square_difference(const uint64_t *ns, size_t count, size_t lag)
{
	double sum = 0;

	for (size_t i = lag; i < count; i++)
		sum += pow((double)ns[i] - (double)ns[i - lag], 2);
	return sum / (double)(count - lag);
}

/* 1 if there is none. Of a period and its multiples, which fit alike, it is the shortest. */
static size_t find_period(const uint64_t *ns, size_t count)
{
	double least = mean_square_difference(ns, count, 1);
	size_t period = 1;

	for (size_t lag = 2; lag <= MIN(count / ROUNDS_MIN, PERIOD_MAX); lag++) {
		double difference = mean_square_difference(ns, count, lag);

		if (difference < least * PERIOD_VARIANCE_SHARE) {
			least = difference;
			period = lag;
		}
	}
	return period;
}

static double mean_ns(const struct step_times *times)
{
	return (double)times->total_ns / (double)times->count;
}

static double mean_of(const uint64_t *ns, size_t count)
{
	double sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += (double)ns[i];
	return sum / (double)count;
}

/* It reorders the values. */
static uint64_t median_distance(uint64_t *ns, size_t count)
{
	uint64_t median = percentile_of(ns, count, 50);

	for (size_t i = 0; i < count; i++)
		ns[i] = DISTANCE_OF(ns[i], median);
	/* The median's own distance says nothing, and would be the answer for two. */
	percentile_of(ns, count, 50);
	return ns[count / 2];
}

static struct errors errors_of(const struct step_times *times)
{
	size_t count = times->sample.count, period, length;
	uint64_t *ns = alloc_resize(NULL, count, sizeof(*ns)), medians[2 * BATCHES], longest = 0;
	uint64_t jumps[2 * BATCHES];
	double mean, squares = 0, batches, last_mean = 0, step_error, batch_error;
	struct errors errors = { 0 };

	for (size_t i = 0; i < count; i++) {
		ns[i] = span_length_ns(times->sample.items[i]);
		longest = MAX(longest, ns[i]);
	}
	period = find_period(ns, count);
	length = period * MAX(count / (period * BATCHES), 1);
	errors.batches = count / length;
	step_error = sqrt(mean_square_difference(ns, count, period) / 2 / (double)count);
	batches = (double)errors.batches;
	mean = mean_of(ns, errors.batches * length);
	/* The last batch takes the steps that are left over, unless they are a part of a round. */
	for (size_t i = 0; i < errors.batches; i++) {
		size_t taken =
			i + 1 < errors.batches ? length : (count - i * length) / period * period;
		double own_mean = mean_of(ns + i * length, taken);

		squares += pow(own_mean - mean, 2);
		jumps[i] = (uint64_t)fmin(fabs(own_mean - last_mean), (double)TIME_MAX_NS);
		last_mean = own_mean;
		medians[i] = percentile_of(ns + i * length, taken, 50);
	}
	mean = fmax(mean_ns(times), 1);
	errors.of_mean = sqrt(squares / (batches - 1) / batches) / mean;
	errors.of_median = MEDIAN_ERROR_FACTOR * (double)median_distance(medians, errors.batches) /
			   sqrt(batches) / (double)MAX(times->median_ns, 1);
	batch_error = DEVIATION_FACTOR * (double)percentile_of(jumps + 1, errors.batches - 1, 50) /
		      sqrt(2 * batches);
	errors.of_neighbours = fmax(step_error, batch_error) / mean;
	if (count % period)
		errors.of_edge =
			(double)time_since(longest, times->median_ns) / (double)count / mean;
	free(ns);
	return errors;
}

/* Close to Student's t for 99%, from 4 degrees of freedom on. */
static double t_for(size_t freedom)
{
	return 2.6 + 7.0 / (double)freedom;
}

/* Two runs over the same inputs have the same long and short steps, which then are no noise. */
static double noise_step_by_step(const struct step_times *before, const struct step_times *after)
{
	size_t count = before->sample.count, batches = MIN(count, BATCHES);
	double ratio = mean_ns(after) / mean_ns(before), sums[BATCHES] = { 0 }, squares = 0;

	if (after->count != before->count || count != before->count ||
	    after->sample.count != count || count < ROUNDS_MIN)
		return INFINITY;
	for (size_t i = 0; i < count; i++)
		sums[i * batches / count] +=
			(double)span_length_ns(after->sample.items[i]) -
			ratio * (double)span_length_ns(before->sample.items[i]);
	for (size_t i = 0; i < batches; i++)
		squares += sums[i] * sums[i];
	return t_for(batches - 1) * sqrt(squares * (double)batches / (double)(batches - 1)) /
	       (double)before->total_ns;
}

struct noise noise_between(const struct step_times *before, const struct step_times *after)
{
	struct errors a, b;
	double t, means, medians, edge, apart, in_step;

	if (MIN(before->sample.count, after->sample.count) < 2 || !before->median_ns)
		return (struct noise){ 0 };
	a = errors_of(before);
	b = errors_of(after);
	t = t_for(a.batches + b.batches - 2);
	means = mean_ns(after) / mean_ns(before);
	medians = (double)after->median_ns / (double)before->median_ns;
	edge = MAX(a.of_edge, b.of_edge * means);
	apart = t * hypot(a.of_mean, b.of_mean * means) + edge;
	in_step = noise_step_by_step(before, after);
	/* One that is only a little lower may be so by chance. */
	return (struct noise){ true, 100 * (in_step < apart / 2 ? in_step : apart),
			       100 * t * hypot(a.of_median, b.of_median * medians),
			       100 * (t * hypot(a.of_neighbours, b.of_neighbours * means) +
				      (before->count == after->count ? 0 : edge)) };
}
