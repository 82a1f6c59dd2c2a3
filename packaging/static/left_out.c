// SPDX-License-Identifier: BSD-2-Clause
/* What the static file does without: loading libraries, TLS and decryption. */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/log.h"
#include "wrap.h"

/*
 * For a name service or a character set, glibc would load a module of the host's, and with it a
 * second glibc of another version, which can crash. Told that there is none, it goes on to the
 * built-in ones: files, DNS and UTF-8.
 */
void *__libc_dlopen_mode(const char *name, int mode); // NOLINT(bugprone-reserved-identifier,cert-*)

WRAP(__libc_dlopen_mode);
WRAP(dlopen);

void *wrapped___libc_dlopen_mode(const char *name, int mode)
{
	return NULL;
}

/* For SQLite's extensions, which are never enabled. */
void *wrapped_dlopen(const char *name, int mode)
{
	return NULL;
}

/* Distributions build libmicrohttpd with GnuTLS. Serving plain HTTP, it calls only these two. */
int gnutls_global_init(void)
{
	return 0;
}

void gnutls_global_deinit(void)
{
}

/* static.mk gives this the names of all the others. */
void tls_is_left_out(void)
{
	log_error("the HTTP server asked for TLS, which the static file lacks; use another build");
	abort();
}

/* It stands for all of Nettle, which libarchive calls only once it has been given a password. */
void decryption_is_left_out(void)
{
	log_error("the static file cannot decrypt an archive; unpack it first");
	abort();
}
