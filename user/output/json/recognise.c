// SPDX-License-Identifier: BSD-2-Clause
/* Tells our JSON from other programs', by its first keys. */
#include <stdio.h>

#include "output/output.h"

bool json_recognise(const void *start, size_t size)
{
	int report = 0, diff = 0;

	sscanf(start, " { \"schema\" : %*[0-9] , \"start_ns\" : %*[0-9] , \"lost\" : {%n", &report);
	sscanf(start, " { \"schema\" : %*[0-9] , \"programs\" : [%n", &diff);
	return report || diff;
}
