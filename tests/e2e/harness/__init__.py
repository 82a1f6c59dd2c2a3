# SPDX-License-Identifier: BSD-2-Clause
"""Runs the real binary, and reads what it and the simulated device wrote."""
