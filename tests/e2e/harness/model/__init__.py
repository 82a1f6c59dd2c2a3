# SPDX-License-Identifier: BSD-2-Clause
"""Random CUDA programs, an ideal machine that runs them in exact time, and their recordings."""
