// SPDX-License-Identifier: BSD-2-Clause
#include "import/foreign.h"

#include "base/macros.h"
#include "base/text.h"

#define RECORDED_ON(device, viewer) \
	"was recorded on " device   \
	", and only traces of NVIDIA's CUDA can be read; view it in " viewer
#define OTHER_VIEWERS "ui.perfetto.dev or its maker's profiler"
#define AMD RECORDED_ON("an AMD GPU (ROCm)", "ui.perfetto.dev or ROCm Systems Profiler")
#define ASCEND RECORDED_ON("a Huawei Ascend NPU", "MindStudio Insight")
#define MUSA RECORDED_ON("a Moore Threads GPU (MUSA)", OTHER_VIEWERS)

static const char unknown_maker[] = RECORDED_ON("another maker's accelerator", OTHER_VIEWERS);
static const char xla_profile[] = XLA_PROFILE;

struct sign {
	const char *prefix, *explanation;
};

/* Ports of the profiler that keep CUDA's categories. */
static const struct sign calls[] = {
	{ "hip", AMD },
	{ "musa", MUSA },
	{ "mcLaunch", RECORDED_ON("a MetaX GPU", OTHER_VIEWERS) },
};

static const struct sign categories[] = {
	{ "hip_", AMD },
	{ "xpu_", RECORDED_ON("an Intel GPU (XPU)", "ui.perfetto.dev or Intel VTune") },
	{ "hpu_", RECORDED_ON("an Intel Gaudi (HPU)", OTHER_VIEWERS) },
	{ "async_npu", ASCEND },
	{ "npu_", ASCEND },
	{ "mtia_", RECORDED_ON("a Meta MTIA", OTHER_VIEWERS) },
	{ "mlu_", RECORDED_ON("a Cambricon MLU", OTHER_VIEWERS) },
	{ "gcu_", RECORDED_ON("an Enflame GCU", OTHER_VIEWERS) },
	{ "musa_", MUSA },
	{ "privateuse1_", unknown_maker },
};

static const struct sign processes[] = {
	{ "/device:TPU", RECORDED_ON("a Google TPU, by JAX or another user of XLA", "XProf") },
	{ "/device:GPU", xla_profile },
	{ "/host:", xla_profile },
	{ "Ascend Hardware", ASCEND },
	{ "CPU HIP API", AMD },
};

static const char *find(const struct sign *signs, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++) {
		if (text_starts_with(text, signs[i].prefix))
			return signs[i].explanation;
	}
	return NULL;
}

const char *foreign_by_call(const char *name)
{
	return find(calls, LENGTH_OF(calls), name);
}

static const char *more_exact(const char *known, const char *seen)
{
	return !known || known == unknown_maker || known == xla_profile ? seen ?: known : known;
}

const char *foreign_by_category(const char *known, const char *category)
{
	const char *seen = find(categories, LENGTH_OF(categories), category);

	if (!seen && text_ends_with(category, "_runtime") && !text_starts_with(category, "cuda"))
		seen = unknown_maker;
	return more_exact(known, seen);
}

const char *foreign_by_process(const char *known, const char *name)
{
	return more_exact(known, find(processes, LENGTH_OF(processes), name));
}
