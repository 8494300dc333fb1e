#include "http/search.h"

void http_search_offer(struct http_search *search, struct span value)
{
	if (search->result == HTTP_ABSENT) {
		search->result = HTTP_FOUND;
		search->value = value;
	} else if (!span_equal(search->value, value)) {
		http_search_give_up(search);
	}
}

void http_search_offer_encoded(struct http_search *search, struct span text, http_decoder *decode)
{
	struct http_scratch *scratch = search->scratch;

	if (scratch->capacity - scratch->used < text.length) {
		http_search_give_up(search);
		return;
	}

	char *out = scratch->bytes + scratch->used;
	char *end = decode(out, text);
	if (!end) {
		http_search_give_up(search);
		return;
	}
	if (search->result == HTTP_ABSENT)
		scratch->used += (size_t)(end - out);
	http_search_offer(search, (struct span){out, (size_t)(end - out)});
}
