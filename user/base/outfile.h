// SPDX-License-Identifier: BSD-2-Clause
/*
 * An output file with a sticky error, so that encoders need not check each write. The first
 * failure is logged with its remedy. An earlier output stays until the new one is published.
 */
#pragma once

#include "base/output_path.h"

struct outfile;

/* Mode 0600, owned by the user behind sudo. Logs and returns NULL on failure. */
struct outfile *outfile_open(const char *path, const struct output_kind *kind);
struct outfile *outfile_stdout(void);
/* Takes over a descriptor. The name is for messages. */
struct outfile *outfile_new(const char *name, int fd);

void outfile_write(struct outfile *file, const void *data, size_t size);
void outfile_flush(struct outfile *file);
/* Marks the file as failed for a reason found elsewhere, such as a full temporary directory. */
void outfile_fail(struct outfile *file, int error);

const char *outfile_path(const struct outfile *file);
size_t outfile_size(const struct outfile *file);
/* Whether writing it would change or replace that file. */
bool outfile_affects(const struct outfile *file, const char *path);

/* Whether its path still holds an earlier output. */
bool outfile_has_earlier(const struct outfile *file);
/* Lets it take that one's place, unless it is empty or a write has failed. Writing may go on. */
void outfile_publish(struct outfile *file);

/* Returns the first error. A new file that was never written to is removed. Accepts NULL. */
int outfile_close(struct outfile *file);
/* Closes it as if nothing had been written. It must not have been published. */
void outfile_discard(struct outfile *file);
