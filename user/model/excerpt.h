// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes some records of a long stream into one that stands alone: each is numbered anew, and is
 * preceded by the definitions that it needs, from the long stream's catalog.
 */
#pragma once

#include "model/record.h"

struct catalog;
struct excerpt;

struct excerpt *excerpt_new(const struct catalog *catalog, struct sink *sink);
/* Of the definitions it takes only PROCESS, which must come before that process's records. */
void excerpt_put(struct excerpt *excerpt, const struct record *record);
void excerpt_free(struct excerpt *excerpt);
