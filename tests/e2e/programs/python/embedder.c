// SPDX-License-Identifier: BSD-2-Clause
/* Python as pyenv and most containers build it: a small program on a shared libpython. */
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}
