// SPDX-License-Identifier: BSD-2-Clause
/* Checks untrusted records against the rules in record.h, which consumers rely on unchecked. */
#pragma once

#include "base/array.h"
#include "model/record.h"

struct validator {
	bool started, ended;
	uint64_t start_ns, latest_ns;
	uint32_t strings, frames, processes;
	ARRAY(uint32_t) gpu_owners;
	ARRAY(uint32_t) stream_owners;
};

bool validator_accept(struct validator *validator, const struct record *record);
void validator_free(struct validator *validator);
