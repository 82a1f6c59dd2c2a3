// SPDX-License-Identifier: BSD-2-Clause
/* Chooses what comes once in each step of the loop that has most of some events. */
#pragma once

#include "steps/window.h"

struct extent_list {
	ARRAY(struct extent) extents; /* in order, and apart */
};

struct anchor {
	struct positions positions; /* none if there is no loop */
	enum step_source source;
	bool closes;	   /* it comes at the end of its step */
	bool inside_calls; /* its loop is run again and again, each time after some set-up */
	/* Its rounds wait for the GPU, choose a token or go through layers: they are no layers. */
	bool is_whole_pass;
	bool is_regular;	      /* its rounds are much alike, or many */
	bool is_among_single_kernels; /* as many as a model has around its layers */
	bool may_be_inner; /* a few quick kernels with no wait: steps only if nothing is around them
			    */
};

/* The caller frees the positions. */
struct anchor election_find_anchor(const struct step_window *window,
				   const struct extent_list *among);
