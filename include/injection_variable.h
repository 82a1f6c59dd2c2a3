// SPDX-License-Identifier: BSD-2-Clause
#pragma once

/* The driver loads the library that it names, in cuInit. */
#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
