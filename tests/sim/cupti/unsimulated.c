// SPDX-License-Identifier: BSD-2-Clause
/*
 * Functions that PyTorch links to or a client may look for, and that only concern record kinds
 * which are not simulated. They take no arguments here because they read none.
 */
#include "cupti/state.h"

#define NO_EFFECT(name, since)                                                                    \
	EXPORTED CUptiResult sim_##name(void) __asm__(#name);                                     \
	CUptiResult sim_##name(void)                                                              \
	{                                                                                         \
		check_usable(#name);                                                              \
		return reported_version() >= (since) ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED; \
	}

NO_EFFECT(cuptiActivityPushExternalCorrelationId, 1)
NO_EFFECT(cuptiActivityPopExternalCorrelationId, 1)
NO_EFFECT(cuptiActivityFlushPeriod, 1)
NO_EFFECT(cuptiActivityEnableDriverApi, VERSION_12_6)
NO_EFFECT(cuptiActivityEnableRuntimeApi, VERSION_12_6)
NO_EFFECT(cuptiActivityEnableAllSyncRecords, VERSION_12_8)
NO_EFFECT(cuptiActivityEnableCudaEventDeviceTimestamps, VERSION_13_0)
