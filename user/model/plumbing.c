// SPDX-License-Identifier: BSD-2-Clause
#include "model/plumbing.h"

#include <string.h>

#include "base/macros.h"
#include "base/text.h"

static const char *const frameworks[] = { "torch/", "triton/", "functorch/" };

/* PyTorch's profiler strips the import path, which leaves only these to tell by. */
static const char *const standard_modules[] = {
	"contextlib.py", "functools.py", "runpy.py",   "threading.py",	   "typing.py",
	"asyncio/",	 "concurrent/",	 "importlib/", "multiprocessing/",
};

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (text_starts_with(text, prefixes[i]))
			return true;
	}
	return false;
}

bool plumbing_file(const char *path)
{
	const char *packages = strstr(path, "-packages/");

	if (text_starts_with(path, "<frozen ") || text_starts_with(path, "<eval_with_key>") ||
	    strstr(path, "/torchinductor_"))
		return true;
	if (packages)
		return starts_with_any(packages + strlen("-packages/"), frameworks,
				       LENGTH_OF(frameworks));
	return strstr(path, "/lib/python3") || strstr(path, "/lib64/python3") ||
	       starts_with_any(path, frameworks, LENGTH_OF(frameworks)) ||
	       starts_with_any(path, standard_modules, LENGTH_OF(standard_modules));
}
