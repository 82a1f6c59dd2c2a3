// SPDX-License-Identifier: BSD-2-Clause
#pragma once

/* Raises this process's soft limit on open files to its hard one. */
void open_files_raise_limit(void);
