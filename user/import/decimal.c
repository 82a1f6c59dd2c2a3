// SPDX-License-Identifier: BSD-2-Clause
#include "import/decimal.h"

#define EXPONENT_MAX 1000

struct cursor {
	const char *at, *end;
};

static bool take(struct cursor *cursor, char wanted)
{
	if (cursor->at == cursor->end || *cursor->at != wanted)
		return false;
	cursor->at++;
	return true;
}

static bool take_sign(struct cursor *cursor)
{
	return !take(cursor, '+') && take(cursor, '-');
}

static bool at_digit(const struct cursor *cursor)
{
	return cursor->at < cursor->end && *cursor->at >= '0' && *cursor->at <= '9';
}

/* Returns how many digits were kept, and counts in *dropped those that no longer fitted. */
static long take_digits(struct cursor *cursor, uint64_t *digits, long *dropped)
{
	long kept = 0;

	for (*dropped = 0; at_digit(cursor); cursor->at++) {
		if (*digits < UINT64_MAX / 10 - 1) {
			*digits = *digits * 10 + (*cursor->at - '0');
			kept++;
		} else {
			++*dropped;
		}
	}
	return kept;
}

static bool take_exponent(struct cursor *cursor, long *power)
{
	uint64_t exponent = 0;
	bool negative;
	long dropped;

	if (!take(cursor, 'e') && !take(cursor, 'E'))
		return true;
	negative = take_sign(cursor);
	if (!take_digits(cursor, &exponent, &dropped) || exponent > EXPONENT_MAX)
		return false;
	*power += negative ? -(long)exponent : (long)exponent;
	return true;
}

bool decimal_parse(const char *text, size_t length, int scale, int64_t *value)
{
	struct cursor cursor = { text, text + length };
	long whole, fraction = 0, power, dropped;
	uint64_t digits = 0;
	bool negative;

	while (take(&cursor, ' '))
		;
	negative = take_sign(&cursor);
	whole = take_digits(&cursor, &digits, &power);
	if (take(&cursor, '.'))
		fraction = take_digits(&cursor, &digits, &dropped);
	power += scale - fraction;
	if (whole + fraction == 0 || !take_exponent(&cursor, &power))
		return false;
	while (take(&cursor, ' '))
		;
	for (; power < 0 && digits; power++)
		digits = digits / 10 + (power == -1 && digits % 10 >= 5);
	for (; power > 0 && digits; power--) {
		if (__builtin_mul_overflow(digits, 10, &digits))
			return false;
	}
	if (cursor.at != cursor.end || digits > INT64_MAX)
		return false;
	*value = negative ? -(int64_t)digits : (int64_t)digits;
	return true;
}
