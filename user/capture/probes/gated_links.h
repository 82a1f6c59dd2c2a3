// SPDX-License-Identifier: BSD-2-Clause
/*
 * One process's probes under the daemon, which raises and lowers the level that they watch. A
 * probe traps whether or not its gate is open, so those above the level are really removed.
 *
 * To set or remove a probe, the kernel visits every process that maps its library. Where those are
 * many, the probes of functions that the process has never called stay, at no cost to it.
 */
#pragma once

#include "capture/probes/nccl_links.h"

struct gated_library {
	int fd;
	bool runtime;
	bool named; /* it has its probes for kernels' names */
	bool keeps_uncalled;
	enum gate_level linked;
	struct probe_sites sites[GATE_LEVELS];
};

/* All zero is a process with no library and no gate. */
struct gated_links {
	struct link_owner owner;
	struct probe_gate *gate;
	bool names_shed;
	ARRAY(struct gated_library) libraries;
	struct probe_links names, stubs; /* the second are on libcudart's launches */
	const struct nccl_library *nccl; /* or NULL */
	struct probe_links nccl_links;
	int proc_fd;
	bool nccl_linked;
	bool nccl_before_cuda; /* it had its probes before any communicator could exist */
	bool nccl_in_windows;  /* only, since it has once been too dear to watch with the copies */
	uint64_t lowered_at;   /* closer_count(), when its level last fell */
	struct probe_links entries[GATE_LEVELS], returns[GATE_LEVELS];
	bool is_crowded;			 /* for the daemon to set */
	uint64_t called_rows[API_ROWS_MAX / 64]; /* the gate's, when the next two were linked */
	struct probe_links uncalled_entries, uncalled_returns;
	struct probe_links checks[CHECK_KINDS];
	uint64_t checks_ended_at[CHECK_KINDS]; /* as lowered_at */
};

/* Copies the descriptor. The library gets its probes from the next gated_links_set_level. */
void gated_links_add_library(struct gated_links *gated, int fd, bool runtime);

/* Both stay the caller's. It takes the place of any that the process had before an exec. */
void gated_links_set_nccl(struct gated_links *gated, const struct nccl_library *nccl, int proc_fd);

/* Returns 0, or -ENOSPC if too many processes are watched. */
int gated_links_begin(struct gated_links *gated, struct probes *probes, uint32_t pid);

/*
 * Cheap if nothing changes. Returns 0 or a negative errno. The return probes above the level stay,
 * for the calls in progress, until gated_links_drop_returns. While gated_links_are_closing, the
 * level does not rise; the gate says what it is.
 */
int gated_links_set_level(struct gated_links *gated, enum gate_level level);
/* Until the probes of a higher level are gone, new ones would see each call a second time. */
bool gated_links_are_closing(const struct gated_links *gated);
bool gated_links_has_spare_returns(const struct gated_links *gated, enum gate_level level);
void gated_links_drop_returns(struct gated_links *gated, enum gate_level level);

/* Returns 0, -EAGAIN while the last ones are being removed, or another negative errno. */
int gated_links_begin_checks(struct gated_links *gated, enum check_kind kind);
void gated_links_end_checks(struct gated_links *gated, enum check_kind kind);

/* Whether it is between gated_links_begin and gated_links_end. */
static inline bool gated_links_has_gate(const struct gated_links *gated)
{
	return gated->gate;
}

static inline enum gate_level gated_links_level(const struct gated_links *gated)
{
	return gated->gate ? gated->gate->level : GATE_NOTHING;
}

/* This and the next four need a gate. Each call that a check sees counts it down. */
static inline int64_t gated_links_checks_left(const struct gated_links *gated, enum check_kind kind)
{
	return __atomic_load_n(&gated->gate->checks_left[kind], __ATOMIC_RELAXED);
}

static inline void gated_links_allow_checks(struct gated_links *gated, enum check_kind kind,
					    int64_t calls)
{
	__atomic_store_n(&gated->gate->checks_left[kind], calls, __ATOMIC_RELAXED);
}

/* Events that the ring had no room for. All processes share it, so any may have been this one's. */
static inline uint64_t gated_links_dropped(const struct gated_links *gated)
{
	return probes_dropped(gated->owner.probes).all;
}

/* What the probes of one level have cost so far, in traps. */
static inline uint64_t gated_links_load(const struct gated_links *gated, enum gate_level level)
{
	return __atomic_load_n(&gated->gate->load[level], __ATOMIC_RELAXED);
}

/* Adds a cost that no probe counts, in traps. */
static inline void gated_links_charge(struct gated_links *gated, uint64_t load)
{
	__atomic_fetch_add(&gated->gate->load[GATE_NOTHING], load, __ATOMIC_RELAXED);
}

void gated_links_shed_names(struct gated_links *gated);
/* Removes every probe, and forgets the libraries. */
void gated_links_end(struct gated_links *gated);
