// SPDX-License-Identifier: BSD-2-Clause
/* With no BPF, the agent tells of each call's entry and return as the probes would have. */
#pragma once

#include <stdint.h>

#include "agent/cupti_library.h"

void stand_in_enter(unsigned int api, const CUpti_CallbackData *call, uint32_t tid,
		    uint64_t now_ns);
void stand_in_return(unsigned int api, const CUpti_CallbackData *call, uint32_t tid,
		     uint64_t enter_ns, uint64_t now_ns);
