#include "controlplane/config/pem.h"

#include <ctype.h>

static bool begins_block(struct span text)
{
	struct span opening = SPAN("-----BEGIN ");

	return text.length >= opening.length && !memcmp(text.data, opening.data, opening.length);
}

BIO *pem_open(struct span text)
{
	BIO *tidy = BIO_new(BIO_s_secmem());
	bool is_at_line_start = true;

	for (; tidy && text.length > 0; text = span_after(text, 1)) {
		unsigned char byte = text.data[0] == '\r' ? '\n' : (unsigned char)text.data[0];

		if (!isascii(byte) || (is_at_line_start && isspace(byte)))
			continue;
		if ((!is_at_line_start && begins_block(text) && BIO_puts(tidy, "\n") != 1) ||
		    BIO_write(tidy, &byte, 1) != 1) {
			BIO_free(tidy);
			return NULL;
		}
		is_at_line_start = byte == '\n';
	}
	BIO_set_mem_eof_return(tidy, 0);
	return tidy;
}
