// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each kernel that recurs evenly votes for the number of times that it ran. Layers outvote steps,
 * so the lowest number with a fair share of the votes wins. Intervals are counted in events and not
 * in time, so no pause can hide a loop.
 */
#include "steps/election.h"

#include "base/clock.h"

#define REPEATS_MIN 3
/* Two intervals are alike within this factor. */
#define ALIKE 3
/* An outer loop needs a fifth of the inner one's votes; a logging kernel or two is no step. */
#define OUTER_SHARE 5
/* So few kernels that come round so soon may be an inner loop. */
#define INNER_KERNELS_MAX 4
#define INNER_ROUND_MAX_NS NS_PER_MS
/* In a pass through layers, this share of the launches are of kernels that come this often. */
#define LAYERED_PERCENT 80
#define LAYERS_MIN 4
/* So many rounds are a loop, however much they differ. */
#define UNLIKE_ROUNDS_MAX 32
#define SAMPLED_INTERVALS 31

/* One type of event. */
struct voter {
	const struct event_type *type;
	uint32_t *at;
	uint32_t count;
	uint32_t usual;	 /* its median interval */
	uint32_t reach;	 /* the events that its loop spans, without interruptions */
	bool is_regular; /* most of its intervals are nearly the usual one */
};

/* Those that ran about equally often. */
struct party {
	const struct voter *anchor;
	const struct voter *const *members;
	size_t votes;
};

struct election {
	const struct step_window *window;
	struct voter *by_type;
	uint32_t *positions;
	ARRAY(const struct voter *) kernels, waits; /* that recur evenly, by their counts */
	ARRAY(struct party) parties;		    /* that reach far enough, by their counts */
	size_t most_votes;
	uint32_t events, clues;
};

static void list_positions(struct election *election, const struct extent_list *among)
{
	const struct step_window *window = election->window;
	const struct step_event *events = window->events.items;

	election->by_type = alloc_zeroed((window->types->all.count + 1) * sizeof(struct voter));
	election->positions = alloc_resize(NULL, window->events.count + 1, sizeof(uint32_t));
	array_each(extent, &among->extents) {
		for (uint32_t at = extent->first; at < extent->end; at++)
			election->by_type[events[at].type].count++;
	}
	for (size_t type = 0; type < window->types->all.count; type++) {
		struct voter *voter = &election->by_type[type];

		voter->type = &window->types->all.items[type];
		voter->at = election->positions + election->events;
		election->events += voter->count;
		election->clues |= voter->count ? voter->type->clues : 0;
		voter->count = 0;
	}
	array_each(extent, &among->extents) {
		for (uint32_t at = extent->first; at < extent->end; at++) {
			struct voter *voter = &election->by_type[events[at].type];

			voter->at[voter->count++] = at;
		}
	}
}

static uint32_t sampled_intervals(const struct voter *voter)
{
	return MIN(voter->count - 1, SAMPLED_INTERVALS);
}

/* Spread by a prime, since even strides can fall in with a pattern of the loop's. */
static struct extent sampled_interval(const struct voter *voter, uint32_t sample)
{
	uint32_t index = (uint64_t)sample * 1000003 % MAX(voter->count - 1, 1);

	return (struct extent){ voter->at[index], voter->at[index + 1] };
}

/* Returns whether it recurs evenly. */
static bool measure(struct voter *voter)
{
	uint64_t lengths[SAMPLED_INTERVALS];
	uint32_t alike = 0, near = 0, intervals = voter->count - 1;

	for (uint32_t i = 0; i < sampled_intervals(voter); i++)
		lengths[i] = sampled_interval(voter, i).end - sampled_interval(voter, i).first;
	voter->reach = voter->usual = percentile_of(lengths, sampled_intervals(voter), 50);
	for (uint32_t i = 0; i < intervals; i++) {
		uint32_t length = voter->at[i + 1] - voter->at[i];

		alike += length <= voter->usual * ALIKE && length * ALIKE >= voter->usual;
		near += length * 4 <= voter->usual * 5 && length * 5 >= voter->usual * 4;
		voter->reach += length <= voter->usual * ALIKE ? length : voter->usual;
	}
	voter->is_regular = near * 4 >= intervals * 3;
	return alike * 2 >= intervals;
}

static int by_count(const void *a, const void *b)
{
	const struct voter *left = *(const struct voter *const *)a;
	const struct voter *right = *(const struct voter *const *)b;

	return ORDER_OF(left->count, right->count) ?: ORDER_OF(left->at[0], right->at[0]);
}

static void register_voters(struct election *election)
{
	for (size_t type = 0; type < election->window->types->all.count; type++) {
		struct voter *voter = &election->by_type[type];
		bool is_kernel = voter->type->kind == EVENT_KERNEL;

		if (voter->count < REPEATS_MIN)
			continue;
		if (is_kernel && measure(voter))
			array_push(&election->kernels, voter);
		else if (event_is_wait(voter->type) && measure(voter))
			array_push(&election->waits, voter);
	}
	array_sort(&election->kernels, by_count);
	array_sort(&election->waits, by_count);
}

/* A trace's edges cut a step, and records get lost. */
static bool is_about(uint32_t count, uint32_t higher)
{
	return higher <= count + 1 + count / 50;
}

static struct party party_from(const struct voter *const *voters, size_t left)
{
	struct party party = { .members = voters, .votes = 1 };
	size_t middle;

	while (party.votes < left && is_about(voters[0]->count, voters[party.votes]->count))
		party.votes++;
	/* Of those with the usual count, the one that comes first in a step. */
	for (middle = party.votes / 2; middle && voters[middle - 1]->count == voters[middle]->count;
	     middle--)
		;
	party.anchor = voters[middle];
	return party;
}

/* Only those that reach half as far as the weightiest party vote: the rest are another loop's. */
static void form_parties(struct election *election)
{
	const struct voter **voters = election->kernels.items;
	uint64_t most = 0, reach = 0;
	size_t kept = 0;
	struct party party;

	for (size_t at = 0; at < election->kernels.count; at += party.votes) {
		party = party_from(voters + at, election->kernels.count - at);
		if (party.votes * party.anchor->reach > most) {
			most = party.votes * party.anchor->reach;
			reach = party.anchor->reach;
		}
	}
	for (size_t at = 0; at < election->kernels.count; at++) {
		if (voters[at]->reach >= reach / 2)
			voters[kept++] = voters[at];
	}
	election->kernels.count = kept;
	for (size_t at = 0; at < kept; at += party.votes) {
		party = party_from(voters + at, kept - at);
		array_push(&election->parties, party);
		election->most_votes = MAX(election->most_votes, party.votes);
	}
}

/* A kernel with a clue, of the party that has most of those; or NULL. */
static const struct voter *voter_with(const struct election *election, enum clue clue)
{
	const struct voter *best = NULL;
	size_t most = 0;

	array_each(party, &election->parties) {
		const struct voter *last = NULL;
		size_t votes = 0;

		for (size_t i = 0; i < party->votes; i++) {
			if (party->members[i]->type->clues & clue) {
				last = party->members[i];
				votes++;
			}
		}
		best = votes > most ? last : best;
		most = MAX(most, votes);
	}
	return best;
}

static uint32_t count_within(const struct voter *voter, struct extent extent)
{
	return bisect(i, 0, voter->count, voter->at[i] < extent.end) -
	       bisect(i, 0, voter->count, voter->at[i] < extent.first);
}

static const struct voter *voter_at(const struct election *election, uint32_t at)
{
	return &election->by_type[election->window->events.items[at].type];
}

/* Whether most of its rounds have a kernel that is rarer than it, as steps of many shapes do. */
static bool has_variants(const struct election *election, const struct voter *voter)
{
	uint32_t found = 0;

	for (uint32_t i = 0; i < sampled_intervals(voter); i++) {
		struct extent round = sampled_interval(voter, i);

		while (round.first < round.end &&
		       (voter_at(election, round.first)->type->kind != EVENT_KERNEL ||
			is_about(voter_at(election, round.first)->count, voter->count)))
			round.first++;
		found += round.first < round.end;
	}
	return found * 4 >= sampled_intervals(voter) * 3;
}

/* Whether it sometimes comes in two of the other's rounds running. */
static bool keeps_pace_at_times(const struct voter *voter, const struct voter *other)
{
	uint32_t found = 0;

	for (uint32_t i = 0; i < sampled_intervals(voter); i++)
		found += count_within(other, sampled_interval(voter, i)) == 1;
	return found * 10 >= sampled_intervals(voter);
}

static bool has_wait(const struct election *election, const struct voter *voter)
{
	array_each(wait, &election->waits) {
		if (is_about(MIN((*wait)->count, voter->count),
			     MAX((*wait)->count, voter->count)) &&
		    (*wait)->reach >= voter->reach / 2)
			return true;
	}
	return false;
}

static bool is_layered(const struct election *election, const struct voter *voter)
{
	struct extent round = { voter->at[voter->count / 2], voter->at[voter->count / 2 + 1] };
	uint32_t repeated = 0;

	for (uint32_t at = round.first; at < round.end; at++)
		repeated += voter_at(election, at)->type->kind == EVENT_KERNEL &&
			    count_within(voter_at(election, at), round) >= LAYERS_MIN;
	return repeated * 100 >= window_kernels_in(election->window, round) * LAYERED_PERCENT;
}

/* Whether several of its rounds running have no backward pass, as an evaluation's have not. */
static bool also_evaluates(const struct election *election, const struct voter *voter)
{
	uint32_t running = 0;

	for (uint32_t i = 1; i < voter->count && running < REPEATS_MIN; i++) {
		struct extent round = { voter->at[i - 1], voter->at[i] };

		running =
			window_clues_in(election->window, round) & CLUE_BACKWARD ? 0 : running + 1;
	}
	return running >= REPEATS_MIN;
}

static bool has_clue(const struct party *party, enum clue clue)
{
	for (size_t i = 0; i < party->votes; i++) {
		if (party->members[i]->type->clues & clue)
			return true;
	}
	return false;
}

/* Whether its kernels run in only some steps of a more frequent party's, as for one shape. */
static bool is_occasional(const struct election *election, const struct party *party)
{
	for (const struct party *other = party + 1; other <= array_last(&election->parties);
	     other++) {
		bool irregular = !party->anchor->is_regular;

		if (has_clue(party, CLUE_BACKWARD) && also_evaluates(election, other->anchor))
			continue;
		if (irregular && keeps_pace_at_times(party->anchor, other->anchor))
			return true;
		if (has_wait(election, party->anchor))
			continue;
		if (((irregular && other->anchor->is_regular) ||
		     has_wait(election, other->anchor)) &&
		    has_variants(election, other->anchor))
			return true;
	}
	return false;
}

/* The least frequent with a fair share. Occasional kernels vote for the steps that they are in. */
static const struct party *elect(const struct election *election)
{
	size_t votes = 0;

	array_each(party, &election->parties) {
		bool may_win = (party->votes + votes) * OUTER_SHARE >= election->most_votes;

		if (may_win && !is_occasional(election, party))
			return party;
		votes = may_win ? MAX(votes, party->votes) : votes;
	}
	return election->parties.count ? array_last(&election->parties) : NULL;
}

/* A party of whole passes that the winner's kernels set up, as a call does its tokens; or NULL. */
static const struct party *party_inside(const struct election *election, const struct party *outer)
{
	for (const struct party *inner = outer + 1; inner <= array_last(&election->parties);
	     inner++) {
		const struct voter *anchor = inner->anchor;
		size_t earlier = 0;

		for (size_t i = 0; i < outer->votes; i++)
			earlier += outer->members[i]->at[0] < anchor->at[1];
		if (anchor->count >= outer->anchor->count * REPEATS_MIN &&
		    earlier * 4 >= outer->votes * 3 &&
		    (is_layered(election, anchor) || has_wait(election, anchor)))
			return inner;
	}
	return NULL;
}

/* A party that has all of this one's rounds, and one before them in each call; else the same. */
static const struct party *with_first_rounds(const struct election *election,
					     const struct party *party)
{
	const struct voter *later = party->anchor;

	for (const struct party *other = party + 1; other <= array_last(&election->parties) &&
						    other->anchor->count * 2 <= later->count * 3;
	     other++) {
		if (count_within(other->anchor, (struct extent){ 0, later->at[0] }) == 2)
			return other;
	}
	return party;
}

/* Whether the kernels that run more often do so a whole number of times in each of its rounds. */
static bool divides_others(const struct election *election, const struct party *winner)
{
	uint32_t rounds = winner->anchor->count;

	array_each(party, &election->parties) {
		uint32_t count = party->anchor->count, rest = count % rounds;

		if (count > rounds && party->votes * 2 >= winner->votes &&
		    MIN(rest, rounds - rest) > count / rounds + rounds / 10)
			return false;
	}
	return true;
}

static bool comes_round_soon(const struct election *election, const struct voter *voter)
{
	const struct step_event *events = election->window->events.items;
	uint64_t lengths[SAMPLED_INTERVALS];

	for (uint32_t i = 0; i < sampled_intervals(voter); i++)
		lengths[i] = time_since(events[sampled_interval(voter, i).end].work.end_ns,
					events[sampled_interval(voter, i).first].work.end_ns);
	return percentile_of(lengths, sampled_intervals(voter), 50) < INNER_ROUND_MAX_NS;
}

/* The most frequent wait that has kernels between its times, and comes at most so often. */
static const struct voter *wait_around(const struct election *election, uint32_t most,
				       uint32_t reach)
{
	const struct voter *best = NULL;

	array_each(wait, &election->waits) {
		if ((*wait)->count <= most && (*wait)->reach >= reach / 2 &&
		    window_kernels_in(election->window, sampled_interval(*wait, 1)))
			best = *wait;
	}
	return best;
}

static bool may_be_inner(const struct election *election, const struct voter *kernel)
{
	size_t kernels = election->kernels.count;

	return !has_wait(election, kernel) &&
	       (kernels == 1 ||
		(kernels <= INNER_KERNELS_MAX && comes_round_soon(election, kernel)));
}

/* Where no kernel may come just once in a step, only the waits can tell. */
static const struct voter *wait_instead_of(const struct election *election,
					   const struct party *party)
{
	const struct voter *kernel = party->anchor;
	const struct voter *wait = wait_around(election, (kernel->count + 1) / 2, kernel->reach);

	if (!wait || has_wait(election, kernel))
		return NULL;
	if (may_be_inner(election, kernel))
		return wait;
	return !divides_others(election, party) &&
			       kernel->count <= wait->count * INNER_KERNELS_MAX ?
		       wait :
		       NULL;
}

/* A model has single kernels before and after its layers. Setting up has them only before. */
static bool is_among_single_kernels(const struct election *election, const struct party *party)
{
	const struct voter *anchor = party->anchor;
	size_t count = 0, later = 0;

	for (size_t type = 0; type < election->window->types->all.count; type++) {
		const struct voter *voter = &election->by_type[type];

		if (voter->type->kind != EVENT_KERNEL || !voter->count ||
		    voter->count >= REPEATS_MIN)
			continue;
		count++;
		later += voter->at[voter->count - 1] > anchor->at[1];
	}
	return later && count >= REPEATS_MIN && count * OUTER_SHARE >= party->votes;
}

/* Where a prefill chooses its token at a line of its own, the decoding does so more often. */
static const struct voter *sampler_of_tokens(const struct election *election)
{
	const struct voter *best = voter_with(election, CLUE_SAMPLING);

	array_each(other, &election->kernels) {
		if (best && ((*other)->type->clues & CLUE_SAMPLING) &&
		    !is_about(best->count, (*other)->count) &&
		    (has_wait(election, *other) || is_layered(election, *other)))
			best = *other;
	}
	return best;
}

static const struct voter *choose(const struct election *election, struct anchor *anchor)
{
	bool trains = election->clues & CLUES_OF_TRAINING;
	const struct voter *named =
		trains ? voter_with(election, CLUE_OPTIMIZER_KERNEL) : sampler_of_tokens(election);
	const struct party *party, *inner;

	party = elect(election);
	if (!party)
		return wait_around(election, UINT32_MAX, election->events);
	if (named) {
		anchor->closes = anchor->is_whole_pass = true;
		anchor->inside_calls =
			!trains && party->anchor->count * REPEATS_MIN <= named->count;
		return named;
	}
	inner = trains ? NULL : party_inside(election, party);
	anchor->inside_calls = inner != NULL;
	party = inner ?: party;
	party = trains ? party : with_first_rounds(election, party);
	anchor->is_whole_pass =
		inner || has_wait(election, party->anchor) || is_layered(election, party->anchor);
	anchor->is_regular = party->anchor->count > UNLIKE_ROUNDS_MAX ||
			     (party->anchor->is_regular && !has_variants(election, party->anchor));
	anchor->is_among_single_kernels = is_among_single_kernels(election, party);
	anchor->may_be_inner = may_be_inner(election, party->anchor);
	return wait_instead_of(election, party) ?: party->anchor;
}

/* What repeats in one launch of a graph is its layers, unless a name says that it ends a step. */
static bool repeats_within_graph(const struct step_window *window, const struct voter *voter,
				 uint32_t index)
{
	const struct step_event *events = window->events.items;

	return index &&
	       events[voter->at[index]].called_ns == events[voter->at[index - 1]].called_ns;
}

struct anchor election_find_anchor(const struct step_window *window,
				   const struct extent_list *among)
{
	struct election election = { window };
	struct anchor anchor = { .source = STEPS_FROM_KERNELS };
	const struct voter *winner;

	list_positions(&election, among);
	register_voters(&election);
	form_parties(&election);
	winner = choose(&election, &anchor);
	if (winner && event_is_wait(winner->type))
		anchor = (struct anchor){ .source = STEPS_FROM_SYNC,
					  .closes = true,
					  .is_whole_pass = true };
	for (uint32_t i = 0; winner && i < winner->count; i++) {
		if (anchor.closes || !repeats_within_graph(window, winner, i))
			array_push(&anchor.positions.at, winner->at[i]);
	}
	array_free(&election.kernels);
	array_free(&election.waits);
	array_free(&election.parties);
	free(election.positions);
	free(election.by_type);
	return anchor;
}
