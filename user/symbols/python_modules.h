// SPDX-License-Identifier: BSD-2-Clause
/* Reads from a running process under which name one torch.nn.Module holds another. */
#pragma once

#include "base/map.h"
#include "model/string_pool.h"
#include "symbols/python_code.h"

/* All zero knows none. */
struct python_modules {
	struct map holders; /* the modules whose children were read */
	struct string_pool names;
	uint64_t read_ns;
	size_t children_read;
	uint64_t children_key; /* the string "_modules" */
	/* The rest outlasts what was read. */
	struct map known; /* of struct known_module */
	struct string_pool classes;
	ARRAY(uint32_t) models_of_class;
	uint32_t models_placed; /* how often a model has turned out to be part of another */
};

/* Both are new strings, or NULL if they cannot be read. */
struct module_place {
	char *path; /* such as "Net.layers.3"; a model, which nothing holds, has none */
	char *class_name;
};

/* `callers` are the modules that are running around it, outermost first. All are addresses. */
struct module_place python_modules_place(struct python_modules *modules,
					 const struct python_image *image, const uint64_t *callers,
					 size_t caller_count, uint64_t module);
/* Whether it was last found inside another. */
bool python_modules_is_held(const struct python_modules *modules, uint64_t module);
void python_modules_free(struct python_modules *modules);
