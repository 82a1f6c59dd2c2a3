// SPDX-License-Identifier: BSD-2-Clause
/* What is shown of a line of source. Each S stands for a secret. */
#include "base/alloc.h"
#include "model/source_text.h"
#include "unit.h"

#include <string.h>

struct example {
	const char *text;
	uint32_t line; /* 0 for a statement without its file */
	const char *shown;
};

static const struct example python[] = {
	{ "  x = f('S', \"S\", '')  # S", 1, "x = f('...', \"...\", '')" },
	{ "f()#S", 1, "f()" },
	{ "f(a // 2, '#', \"'\")", 1, "f(a // 2, '...', \"...\")" },
	{ "f('S\\'S', r'S\\'S', Rb'\\\\', u'{S}')", 1, "f('...', r'...', Rb'...', u'...')" },
	{ "x.to('cuda:0').to(\"cpu\").to('cuda')", 1, "x.to('cuda:0').to(\"cpu\").to('cuda')" },
	{ "f('cuda:S', 'cuda:4111', 'cuda ', 'CPU')", 1, "f('...', '...', '...', '...')" },
	{ "x.to(f'cuda:{rank}')", 1, "x.to(f'cuda:{rank}')" },
	{ "print(f'S {x.item():S>{w}} {{S}} {y!r}')", 1, "print(f'...{x.item():...{w}}...{y!r}')" },
	{ "f\"S{d[\"S\"] + f'S{g('S}')}'}S\"", 1, "f\"...{d[\"...\"] + f'...{g('...')}'}...\"" },
	{ "f'\\N{S S}{x[1:]}\\{y}' t'S{z}'", 1, "f'...{x[1:]}...{y}' t'...{z}'" },
	{ "x if'{S}'else y", 1, "x if'...'else y" },
	{ "f('''S ' ''S\nS''', x)\ny", 1, "f('...', x)" },
	{ "f('''S\nS # S''', x.item())\ny", 2, "'...', x.item())" },
	{ "f('''S\n''', x.item())", 2, "'', x.item())" },
	{ "f('''S\ncuda''', x)", 2, "'...', x)" },
	{ "s = f'''S\nS={x.item()} S\nS'''\ny", 2, "f'...{x.item()}...'" },
	{ "s = f'''S{\nx.item() # S\n}S'''", 2, "f'{x.item() }...'" },
	{ "f('S\\\nS', x)", 2, "'...', x)" },
	{ "f('S\\\r\nS', x)\r\n", 2, "'...', x)" },
	{ "# '''\nf('S')", 2, "f('...')" },
	{ "a = b + \\\n  f('S')\nc", 1, "a = b + f('...')" },
	{ "f(\n  a,  # S (\n  # S\n  'S)',\n)\nb", 1, "f(a, '...')" },
	{ "log({'S': x.item()}, {k: v for k in a})", 1,
	  "log({'...': x.item()}, {k: v for k in a})" },
	{ "f('S\nf(x)", 1, NULL },
	{ "# S\nf()", 1, NULL },
	{ "f()", 2, NULL },
	{ "!curl S", 1, NULL },
	{ "%env S S", 1, NULL },
	{ "f('S', x)#S b, 'S')", 0, "f('...', x)" },
	{ "S\"\"\", x.item())", 0, NULL },
	{ "S''', x.item(), '''S", 0, NULL },
	{ "S\", x.item())", 0, NULL },
	{ "S\", x.item(), \"S", 0, NULL },
	{ "key=S, loss={x.item()}", 0, NULL },
	{ "S: {x.item():.2f}", 0, NULL },
	{ "S={x.item(): .2f}", 0, NULL },
	{ "waiting for {x.item()} S", 0, NULL },
	{ "the password S", 0, NULL },
};

static const struct example c[] = {
	{ "f(\"S\\\"S\", 'S', '\"', '\\''); // S", 1, "f(\"...\", '...', '...', '...');" },
	{ "f(/* S \" */ a, L\"S\" u8\"S\"); /* S\nS */", 1, "f(a, L\"...\" u8\"...\");" },
	{ "f(1'000'000, 0xf'f, u8'a', \"S\");", 1, "f(1'000'000, 0xf'f, u8'...', \"...\");" },
	{ "n = 1'000; /* S\nS */ f();", 2, "f();" },
	{ "/* S\nS\nS */ f();", 2, NULL },
	{ "// S \\\nS\nf();", 2, NULL },
	{ "f(R\"x(S)\" S\n)x\", a);", 1, "f(R\"(...)\", a);" },
	{ "f(u8R\"(S\nS\")\", a);", 2, "R\"(...)\", a);" },
	{ "f(\"S\\\nS\", a);", 2, "\"...\", a);" },
	{ "#if 0\ndon't\n#endif\nf(\"/*\");", 4, "f(\"...\");" },
	{ "k<<<1, 2>>>(\n#ifdef A\n  a,\n#endif\n  (char *)\"cuda\");", 1,
	  "k<<<1, 2>>>(a, (char *)\"cuda\");" },
	{ "S */ f();", 0, NULL },
	{ "S)\", f());", 0, NULL },
	{ "S)x\"; f(R\"x(S", 0, NULL },
	{ "f(a /* S", 0, "f(a" },
};

static void expect(char *found, const char *wanted)
{
	assert_string_equal(found ?: "(nothing)", wanted ?: "(nothing)");
	free(found);
}

/* A recording made with --source-strings shows no more by default than one made without. */
static void check_kept_strings(const struct example *example, enum source_language language)
{
	char *full = source_statement_at(example->text, example->line, language, true);
	char *shown = full ? source_statement_alone(full, language) : NULL;

	assert_true(!shown || !strchr(shown, 'S'));
	free(shown);
	free(full);
}

static void check(const struct example *example, enum source_language language)
{
	if (example->line) {
		expect(source_statement_at(example->text, example->line, language, false),
		       example->shown);
		check_kept_strings(example, language);
	} else {
		expect(source_statement_alone(example->text, language), example->shown);
	}
	if (example->shown)
		expect(source_statement_alone(example->shown, language), example->shown);
}

static void long_lines_are_cut_outside_their_strings(void **state)
{
	char *string = alloc_printf("f('%0300d', x)", 0),
	     *code = alloc_printf("f('S', a%0300d)", 0);
	char *cut_by_version_1 = alloc_printf("%.240s...", string);

	expect(source_statement_at(string, 1, LANGUAGE_PYTHON, false), "f('...', x)");
	expect(source_statement_at(code, 1, LANGUAGE_PYTHON, false), "f('...',...");
	expect(source_statement_alone(cut_by_version_1, LANGUAGE_PYTHON), "f('...'");
	free(cut_by_version_1);
	free(code);
	free(string);
}

static void python_shows_only_its_code(void **state)
{
	for (size_t i = 0; i < LENGTH_OF(python); i++)
		check(&python[i], source_language_of("/a/train.py"));
}

static void c_shows_only_its_code(void **state)
{
	for (size_t i = 0; i < LENGTH_OF(c); i++)
		check(&c[i], source_language_of("/a/kernels.cu"));
}

static void other_languages_are_shown_only_on_request(void **state)
{
	enum source_language fortran = source_language_of("/a/solver.f90");

	expect(source_statement_at("call f() ! S", 1, fortran, false), NULL);
	expect(source_statement_at("! it's\ncall f('S')", 2, fortran, true), "call f('S')");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(python_shows_only_its_code),
		cmocka_unit_test(c_shows_only_its_code),
		cmocka_unit_test(long_lines_are_cut_outside_their_strings),
		cmocka_unit_test(other_languages_are_shown_only_on_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
