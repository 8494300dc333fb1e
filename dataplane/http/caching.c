#include "http/caching.h"

#include "http/fields.h"

static bool is_named(const struct http_head *head, unsigned index, struct span name)
{
	return http_names_alike(http_field_name(head, index), name);
}

static bool asks_for_other_than_the_page(const struct http_head *head, unsigned index)
{
	const struct span names[] = {
		SPAN("authorization"),
		SPAN("range"),
		SPAN("if-match"),
		SPAN("if-unmodified-since"),
		/* Some frameworks put these in place of the method or the target. */
		SPAN("x-http-method-override"),
		SPAN("x-http-method"),
		SPAN("x-method-override"),
		SPAN("x-original-url"),
		SPAN("x-rewrite-url"),
	};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (is_named(head, index, names[i]))
			return true;
	return false;
}

bool http_may_use_cache(const struct http_request *request)
{
	const struct http_head *head = &request->head;

	if (!(request->is_head || span_equal(request->method, SPAN("GET"))) ||
	    head->framing != HTTP_NO_BODY || head->upgrade || request->host.length == 0)
		return false;
	for (unsigned i = 0; i < head->field_count; i++)
		if (asks_for_other_than_the_page(head, i))
			return false;
	return true;
}

void http_withhold_conditions(struct http_head *head)
{
	for (unsigned i = 0; i < head->field_count; i++)
		if (is_named(head, i, SPAN("if-none-match")) ||
		    is_named(head, i, SPAN("if-modified-since")))
			http_withhold_field(head, i);
}

static struct span strong_form(struct span tag)
{
	return http_starts_with(tag, SPAN("W/")) ? span_after(tag, 2) : tag;
}

/* RFC 9110, section 13.1.2. A tag with a comma never matches, which only costs a whole reply. */
bool http_client_has(const struct http_request *request, const struct http_response *response)
{
	struct span tags = http_first_value(&request->head, SPAN("if-none-match"));
	struct span tag = strong_form(http_first_value(&response->head, SPAN("etag")));

	while (tag.length > 0 && tags.length > 0)
		if (span_equal(strong_form(http_trim(http_take_until(&tags, ','))), tag))
			return true;
	return false;
}

static enum http_sharing sharing_by_status(uint16_t status)
{
	if (status == 200 || status == 203 || status == 301 || status == 308)
		return HTTP_SHARE_AND_STORE;
	return status == 404 || status == 410 || status >= 500 ? HTTP_SHARE_NOW : HTTP_SHARE_NEVER;
}

/* By words and not by commas: "private; max-age=0" is wrong, but there is no doubt of its wish. */
static bool forbids_sharing(struct span directives)
{
	while (directives.length > 0) {
		struct span word = http_slice(directives, 0, http_skip(directives, 0, HTTP_TOKEN));

		if (http_list_has(SPAN("private,no-store,no-cache"), word))
			return true;
		directives = span_after(directives, MAX(word.length, 1));
	}
	return false;
}

bool http_instructs_caches(struct span name)
{
	const struct span ending = SPAN("cache-control");

	return (name.length >= ending.length &&
		http_is_word(span_after(name, name.length - ending.length), ending)) ||
	       http_is_word(name, SPAN("surrogate-control")) ||
	       http_is_word(name, SPAN("edge-control"));
}

/* Whether the backend gets the field as the client sent it, so that it can choose a variant. */
static bool can_vary_by(struct span name, struct span client_header)
{
	enum http_role role = http_field_role(name);

	if (role == HTTP_ROLE_ORDINARY)
		return !span_equal(name, SPAN("*")) && !http_names_alike(name, client_header);
	return role == HTTP_ROLE_CONTENT || role == HTTP_ROLE_HOST ||
	       role == HTTP_ROLE_FORWARDED_PROTO;
}

static bool read_vary(struct span names, struct span client_header, struct http_vary *vary)
{
	while (names.length > 0) {
		struct span name = http_trim(http_take_until(&names, ','));

		if (name.length == 0 ||
		    http_list_has((struct span){vary->names, vary->length}, name))
			continue;
		if (http_skip(name, 0, HTTP_TOKEN) < name.length ||
		    !can_vary_by(name, client_header) ||
		    name.length >= sizeof(vary->names) - vary->length)
			return false;
		*span_put(vary->names + vary->length, name) = ',';
		vary->length += name.length + 1;
	}
	return true;
}

static bool field_allows_sharing(struct span name, struct span value, struct span client_header,
				 struct http_terms *terms)
{
	if (http_is_word(name, SPAN("cache-control")))
		terms->is_public |= http_list_has(value, SPAN("public"));
	if (http_instructs_caches(name))
		return !forbids_sharing(value);
	if (http_is_word(name, SPAN("vary")))
		return read_vary(value, client_header, &terms->vary);
	/* Many servers compress without saying that the reply varies. */
	if (http_is_word(name, SPAN("content-encoding")))
		return read_vary(SPAN("Accept-Encoding"), client_header, &terms->vary);
	/* It never ends, so nobody could wait for it. */
	if (http_is_word(name, SPAN("content-type")))
		return !http_starts_with(value, SPAN("text/event-stream"));
	return !http_is_word(name, SPAN("set-cookie"));
}

void http_read_terms(const struct http_response *response, struct span client_header,
		     struct http_terms *terms)
{
	const struct http_head *head = &response->head;

	*terms = (struct http_terms){.sharing = sharing_by_status(response->status)};
	for (unsigned i = 0; i < head->field_count; i++)
		if (!field_allows_sharing(http_field_name(head, i), http_field_value(head, i),
					  client_header, terms))
			terms->sharing = HTTP_SHARE_NEVER;
}

static uint64_t hash_span(const struct hash_key *key, uint64_t seed, struct span text)
{
	return hash_bytes(key, seed, text.data, text.length);
}

/* RFC 7239, section 5. Its other pairs name the client and the proxy. */
static uint64_t hash_forwarded_url(const struct hash_key *key, uint64_t hash, struct span elements)
{
	while (elements.length > 0) {
		for (struct span pairs = http_take_until(&elements, ','); pairs.length > 0;) {
			struct span pair = http_trim(http_take_until(&pairs, ';')), value = pair;

			if (http_list_has(SPAN("host,proto"),
					  http_trim(http_take_until(&value, '='))))
				hash = hash_span(key, hash, pair);
		}
	}
	return hash;
}

uint64_t http_proxied_key(const struct hash_key *key, uint64_t page_key, struct span client_header,
			  const struct http_head *request)
{
	uint64_t hash = page_key;

	for (unsigned i = 0; i < request->field_count; i++) {
		struct span name = http_field_name(request, i),
			    value = http_field_value(request, i);
		enum http_role role = http_field_role(name);

		if (http_is_word(name, SPAN("forwarded")))
			hash = hash_forwarded_url(key, hash, value);
		else if ((role == HTTP_ROLE_FORWARDED_PROTO || role == HTTP_ROLE_FORWARDED_OTHER) &&
			 !span_equal_any_case(name, client_header))
			hash = hash_span(key, hash_span(key, hash, name), value);
	}
	return hash;
}

uint64_t http_variant_key(const struct hash_key *key, uint64_t page_key,
			  const struct http_vary *vary, const struct http_head *request)
{
	struct span names = {vary->names, vary->length};
	uint64_t hash = page_key;

	while (names.length > 0) {
		struct span name = http_take_until(&names, ',');

		hash = hash_span(key, hash, name);
		for (unsigned i = 0; i < request->field_count; i++) {
			struct span spelling = http_field_name(request, i);

			if (!http_names_alike(spelling, name) || http_field_is_withheld(request, i))
				continue;
			/* Some backends take Accept_Language for the real one, and some do not. */
			hash = hash_pair(key, hash, span_equal_any_case(spelling, name));
			hash = hash_span(key, hash, http_field_value(request, i));
		}
	}
	return hash;
}
