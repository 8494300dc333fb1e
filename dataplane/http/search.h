/* One search for one key. Each format offers it every value that a backend might take. */
#pragma once

#include "http/lookup.h"
#include "http/syntax.h"

struct http_search {
	struct span name;
	struct http_scratch *scratch;
	enum http_lookup result;
	struct span value;
};

static inline void http_search_give_up(struct http_search *search)
{
	search->result = HTTP_AMBIGUOUS;
}

void http_search_offer(struct http_search *search, struct span value);

/* Writes at most `text.length` bytes and returns their end, or NULL if the text is unreadable. */
typedef char *http_decoder(char *out, struct span text);

/* Decodes into the scratch, of which only the first value keeps its share. */
void http_search_offer_encoded(struct http_search *search, struct span text, http_decoder *decode);

/* Each keeps a percent sign that starts no escape. The second also reads "+" as a space. */
char *http_decode_percents(char *out, struct span text);
char *http_decode_form_text(char *out, struct span text);

enum http_likeness {
	HTTP_OTHER_KEY,
	HTTP_SAME_KEY,
	HTTP_PART_OF_KEY, /* as "sku[]" is of "sku": to some backends, no longer a plain value */
};

/* How the name of a query or form field, still encoded, stands to the wanted one. */
enum http_likeness http_compare_form_name(struct span encoded, struct span wanted);

void http_search_urlencoded(struct http_search *search, struct span text);
void http_search_multipart(struct http_search *search, struct span body, struct span boundary);
void http_search_json(struct http_search *search, struct span body, unsigned depth_limit);

/* The same, but where the value is a list, its element of that number, from 1. */
void http_search_json_element(struct http_search *search, struct span body, unsigned depth_limit,
			      unsigned element);

bool http_starts_like_json_object(struct span body);

/* Whether the name's last part stands anywhere as a key, be the text around it JSON or not. */
bool http_json_may_hold(struct span body, struct span name);
