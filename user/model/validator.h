// SPDX-License-Identifier: BSD-2-Clause
/* Checks untrusted records against record.def's rules, which consumers rely on unchecked. */
#pragma once

#include "model/fields.h"

struct validator {
	bool started, ended;
	uint64_t start_ns, latest_ns;
	uint32_t defined[ID_KIND_COUNT];       /* how many there are */
	ARRAY(uint32_t) owners[ID_KIND_COUNT]; /* by id: the process of each GPU and stream */
};

bool validator_accept(struct validator *validator, const struct record *record);
void validator_free(struct validator *validator);
