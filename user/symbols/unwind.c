// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/unwind.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

/* DWARF's numbers for the registers. */
#if defined(__aarch64__)
#define REGISTER_FP 29
#define REGISTER_SP 31
/* Above these bits lies a pointer authentication code. */
#define ADDRESS_MASK ((1ULL << 48) - 1)
#else
#define REGISTER_FP 6
#define REGISTER_SP 7
#define ADDRESS_MASK UINT64_MAX
#endif

/* Reads a register plus a constant. Returns how many operations that took, or 0. */
static size_t parse_place(const Dwarf_Op *ops, size_t count, struct unwind_place *place)
{
	uint64_t number, offset = 0;
	size_t used = 1;

	if (!count)
		return 0;
	if (ops->atom == DW_OP_call_frame_cfa) {
		if (count > 1 && ops[1].atom == DW_OP_plus_uconst)
			offset = ops[used++].number;
		place->base = UNWIND_CFA;
	} else {
		number = ops->atom == DW_OP_bregx ? ops->number : (uint64_t)ops->atom - DW_OP_breg0;
		offset = ops->atom == DW_OP_bregx ? ops->number2 : ops->number;
		if (number != REGISTER_SP && number != REGISTER_FP)
			return 0;
		place->base = number == REGISTER_SP ? UNWIND_SP : UNWIND_FP;
	}
	place->offset = (int32_t)offset;
	return (uint64_t)place->offset == offset ? used : 0;
}

static bool parse_register(Dwarf_Frame *frame, int number, struct unwind_place *place)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count))
		return false;
	if (!count)
		return true;
	/* libdw puts the CFA in front of every expression, whether or not that uses it. */
	if (count > 1 && ops->atom == DW_OP_call_frame_cfa && ops[1].atom != DW_OP_plus_uconst) {
		ops++;
		count--;
	}
	return parse_place(ops, count, place) == count;
}

static bool parse_frame(Dwarf_Frame *frame, struct unwind_rule *rule)
{
	bool is_signal = false;
	int link = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	size_t count, used;
	Dwarf_Op *ops;

	if (link < 0 || is_signal || dwarf_frame_cfa(frame, &ops, &count))
		return false;
	used = parse_place(ops, count, &rule->cfa);
	rule->cfa_is_stored = used && used < count && ops[used].atom == DW_OP_deref;
	return used && used + rule->cfa_is_stored == count && rule->cfa.base != UNWIND_CFA &&
	       parse_register(frame, link, &rule->return_address) && rule->return_address.base &&
	       parse_register(frame, REGISTER_FP, &rule->fp);
}

struct unwind_rule unwind_rule_at(Dwarf_CFI *cfi, uint64_t address)
{
	struct unwind_rule rule = { 0 };
	Dwarf_Frame *frame = NULL;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) || !parse_frame(frame, &rule))
		rule = (struct unwind_rule){ 0 };
	free(frame);
	return rule;
}

static bool read_word(const struct unwinder *unwinder, uint64_t address, uint64_t *word)
{
	uint64_t offset = address - unwinder->bytes_at;

	if (offset >= unwinder->size || unwinder->size - offset < sizeof(*word))
		return false;
	memcpy(word, unwinder->bytes + offset, sizeof(*word));
	return true;
}

bool unwind_start(struct unwinder *unwinder, const struct native_stack *stack, size_t copied)
{
	*unwinder = (struct unwinder){ stack->link & ADDRESS_MASK,   stack->sp, stack->fp,
				       (const uint8_t *)(stack + 1), stack->sp, copied };
	if (stack->link)
		return true;
	unwinder->sp += sizeof(unwinder->pc);
	return read_word(unwinder, stack->sp, &unwinder->pc);
}

bool unwind_step(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	uint64_t bases[] = {
		[UNWIND_SP] = unwinder->sp, [UNWIND_FP] = unwinder->fp, [UNWIND_CFA] = 0
	};
	uint64_t *cfa = &bases[UNWIND_CFA];

	*cfa = bases[rule->cfa.base] + rule->cfa.offset;
	if (!rule->cfa.base || (rule->cfa_is_stored && !read_word(unwinder, *cfa, cfa)) ||
	    *cfa <= unwinder->sp ||
	    !read_word(unwinder, bases[rule->return_address.base] + rule->return_address.offset,
		       &unwinder->pc) ||
	    (rule->fp.base &&
	     !read_word(unwinder, bases[rule->fp.base] + rule->fp.offset, &unwinder->fp)))
		return false;
	unwinder->pc &= ADDRESS_MASK;
	unwinder->sp = *cfa;
	return unwinder->pc;
}
