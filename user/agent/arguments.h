// SPDX-License-Identifier: BSD-2-Clause
/* Reads a call's arguments in CUPTI's callback, so that the tracer can do without its probe. */
#pragma once

#include <stdint.h>

#include "agent/cupti_library.h"
#include "agent_channel.h"

/* At the enter callback: sends an AGENT_RECORD_ENTRY. */
void arguments_send(enum agent_record_type type, unsigned int api, const CUpti_CallbackData *call,
		    uint32_t tid, uint64_t now_ns);
/* At the exit callback: the handle that the call made, or else its stream. */
uint64_t arguments_handle(const struct call_spec *spec, const CUpti_CallbackData *call);
/* The stream, event or function that the call is about. */
uint64_t arguments_object(const struct call_spec *spec, const CUpti_CallbackData *call);
