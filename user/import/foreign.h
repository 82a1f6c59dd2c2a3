// SPDX-License-Identifier: BSD-2-Clause
/*
 * Traces in the same format that are not the PyTorch profiler's on CUDA. Each function returns the
 * rest of a sentence that begins with the path, or NULL if it sees no sign of one.
 */
#pragma once

#define TRACE_IT_INSTEAD "trace the job itself with `gputrace-bpf -- COMMAND`"
#define XLA_PROFILE \
	"is a JAX or TensorFlow (XLA) profile, which cannot be read; view it in XProf, or on an NVIDIA GPU " TRACE_IT_INSTEAD

const char *foreign_by_call(const char *name);
/* These two keep what is already known, unless they can be more exact. */
const char *foreign_by_category(const char *known, const char *category);
const char *foreign_by_process(const char *known, const char *name);
