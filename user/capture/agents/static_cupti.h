// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <stdbool.h>

/*
 * Whether CUPTI is linked into a process's executable, by its symbol table. The agent cannot tell,
 * since an executable exports next to nothing.
 */
bool static_cupti_is_in_program(int proc_fd);
