/* PEM files as people save them, made fit for OpenSSL, which skips what it does not expect. */
#pragma once

#include <openssl/bio.h>

#include "common/span.h"

/*
 * The text with plain line ends, and without indents, empty lines or byte-order marks. Each block
 * begins a line, also where files were joined without one. NULL when memory is short.
 */
BIO *pem_open(struct span text);
