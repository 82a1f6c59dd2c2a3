// SPDX-License-Identifier: BSD-2-Clause
#include "import/file_name.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/record.h"

static uint32_t rank_after(const char *at)
{
	at += strlen("rank");
	at += *at == '-' || *at == '_' || *at == '=';
	return isdigit((unsigned char)*at) ? MIN(strtoul(at, NULL, 10), RANK_NONE) : RANK_NONE;
}

uint32_t file_name_rank(const char *path)
{
	const char *name = text_file_name(path), *at = strcasestr(name, "rank"), *slash;

	if (at || name == path)
		return at ? rank_after(at) : RANK_NONE;
	slash = memrchr(path, '/', name - 1 - path);
	at = slash ? slash + 1 : path;
	return strncasecmp(at, "rank", strlen("rank")) ? RANK_NONE : rank_after(at);
}

char *file_name_host(const char *path, uint32_t pid)
{
	const char *name = text_file_name(path), *time = NULL;
	char *mark = alloc_printf("_%u.", pid);
	const char *at = strstr(name, mark);

	if (at && at > name)
		time = at + strlen(mark);
	free(mark);
	if (!time || !text_starts_with(time + strspn(time, "0123456789"), ".pt.trace.json"))
		return NULL;
	return alloc_printf("%.*s", (int)(at - name), name);
}
