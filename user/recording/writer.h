// SPDX-License-Identifier: BSD-2-Clause
/* A sink that writes a recording, in chunks that can be read even if no more follow (format.h). */
#pragma once

#include "base/outfile.h"
#include "model/record.h"

struct recording_writer;

/* The file stays the caller's. The END record completes it. */
struct recording_writer *recording_writer_new(struct outfile *file);
struct sink *recording_writer_sink(struct recording_writer *writer);
/* Writes what has gathered as a chunk, so that it outlives a kill. */
void recording_writer_flush(struct recording_writer *writer);
void recording_writer_free(struct recording_writer *writer);
