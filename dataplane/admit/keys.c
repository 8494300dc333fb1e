#include "admit/keys.h"

#include "admit/fingerprint.h"

static bool is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Backends skip white space around a number, and in a query "+42" decodes to " 42". */
static struct span trimmed(struct span text)
{
	while (text.length > 0 && is_space(text.data[0]))
		text = span_after(text, 1);
	while (text.length > 0 && is_space(text.data[text.length - 1]))
		text.length--;
	return text;
}

static struct span integer_canonical(struct span text, struct http_scratch *scratch)
{
	struct span digits = trimmed(text);
	bool negative = digits.length > 0 && digits.data[0] == '-';

	if (negative || (digits.length > 0 && digits.data[0] == '+'))
		digits = span_after(digits, 1);
	for (size_t i = 0; i < digits.length; i++)
		if (digits.data[i] < '0' || digits.data[i] > '9')
			return SPAN("");
	while (digits.length > 1 && digits.data[0] == '0')
		digits = span_after(digits, 1);
	if (!negative || digits.length == 0 || digits.data[0] == '0')
		return digits;
	if (scratch->capacity - scratch->used <= digits.length)
		return SPAN("");

	char *signed_digits = scratch->bytes + scratch->used;
	signed_digits[0] = '-';
	span_put(signed_digits + 1, digits);
	scratch->used += digits.length + 1;
	return (struct span){signed_digits, digits.length + 1};
}

struct span item_canonical(enum item_format format, struct span text, struct http_scratch *scratch)
{
	if (text.length > POLICY_MAX_ITEM_BYTES)
		return SPAN("");
	return format == ITEM_TEXT ? text : integer_canonical(text, scratch);
}

/* What a key's sources have made of a body, as bits. */
enum body_use {
	BODY_PASSED_OVER = 1,
	BODY_SEARCHED = 2,
	BODY_AWAITED = 4,
};

static inline enum http_lookup read_source(const struct key_reader *reader, unsigned index,
					   struct span *value, unsigned *body_uses)
{
	const struct policy_source *source = &reader->policy->sources[index];
	const struct admit_request *request = reader->request;
	struct http_lookup_input input = {request->http, request->body,
					  reader->policy->sizes.json_depth};
	struct span name = policy_span(reader->policy, source->name);

	if (source->kind != SOURCE_FORM && source->kind != SOURCE_JSON)
		return http_lookup(&input, source->kind, name, reader->scratch, value);
	if (request->http->head.framing == HTTP_NO_BODY)
		return HTTP_ABSENT;

	enum http_lookup found = HTTP_ABSENT;
	if (request->has_body)
		found = http_lookup(&input, source->kind, name, reader->scratch, value);
	if (found == HTTP_ABSENT && !http_body_has_source(request->http, source->kind))
		*body_uses |= BODY_PASSED_OVER;
	else
		*body_uses |= request->has_body ? BODY_SEARCHED : BODY_AWAITED;
	return found;
}

static inline void item_offer(struct item *item, enum item_format format, struct span text,
			      struct http_scratch *scratch)
{
	text = item_canonical(format, text, scratch);

	bool agrees =
		text.length > 0 && (item->state == KEY_ABSENT || span_equal(item->text, text));

	item->state = agrees ? KEY_FOUND : KEY_INVALID;
	item->text.data = text.data;
	item->text.length = text.length;
}

/*
 * Some backends parse a body whatever its type, and others do not. So what a body without a type
 * seems to say can contradict the item, but never supply it.
 */
OUT_OF_LINE static void check_unread_body(const struct key_reader *reader,
					  const struct policy_route *route, struct item *item)
{
	const struct policy *policy = reader->policy;
	const struct admit_request *request = reader->request;
	struct http_lookup_input input = {request->http, request->body, policy->sizes.json_depth};

	item->has_unread_body = true;
	if (item->state != KEY_FOUND ||
	    !http_body_is_untyped(request->http, policy->sizes.inspected_body_bytes))
		return;
	item->awaits_body = !request->has_body;
	if (item->awaits_body)
		return;
	for (unsigned i = 0; i < route->item_sources.count && item->state != KEY_INVALID; i++) {
		const struct policy_source *source =
			&policy->sources[route->item_sources.first + i];
		struct span text;
		enum http_lookup found =
			http_lookup_by_look(&input, source->kind, policy_span(policy, source->name),
					    reader->scratch, &text);

		if (found == HTTP_AMBIGUOUS)
			item->state = KEY_INVALID;
		else if (found == HTTP_FOUND)
			item_offer(item, route->item_format, text, reader->scratch);
	}
}

void item_read(const struct key_reader *reader, const struct policy_route *route,
	       struct span captured, struct item *item)
{
	unsigned body_uses = 0;

	*item = (struct item){.state = KEY_ABSENT};
	if (captured.length > 0)
		item_offer(item, route->item_format, captured, reader->scratch);

	for (unsigned i = 0; i < route->item_sources.count && item->state != KEY_INVALID; i++) {
		struct span text;
		enum http_lookup found =
			read_source(reader, route->item_sources.first + i, &text, &body_uses);

		if (found == HTTP_AMBIGUOUS)
			item->state = KEY_INVALID;
		else if (found == HTTP_FOUND)
			item_offer(item, route->item_format, text, reader->scratch);
	}
	item->awaits_body = body_uses & BODY_AWAITED;
	if (UNLIKELY(body_uses == BODY_PASSED_OVER))
		check_unread_body(reader, route, item);
}

struct key key_read(const struct key_reader *reader, struct policy_range sources)
{
	struct key key = {.state = KEY_ABSENT};
	size_t scratch_used = reader->scratch->used;
	unsigned body_uses = 0;

	for (unsigned i = 0; i < sources.count && key.state != KEY_INVALID; i++) {
		struct span text;
		enum http_lookup found = read_source(reader, sources.first + i, &text, &body_uses);

		if (found == HTTP_AMBIGUOUS) {
			key.state = KEY_INVALID;
		} else if (found == HTTP_FOUND && text.length > 0) {
			uint64_t fingerprint = fingerprint_text(reader->hash_key, text);
			bool agrees = key.state == KEY_ABSENT || key.fingerprint == fingerprint;

			key.state = agrees ? KEY_FOUND : KEY_INVALID;
			key.fingerprint = fingerprint;
		}
		reader->scratch->used = scratch_used;
	}
	key.awaits_body = body_uses & BODY_AWAITED;
	return key;
}

struct key_text key_read_text(const struct key_reader *reader, struct policy_range sources)
{
	struct key_text key = {.state = KEY_ABSENT, .text = SPAN("")};
	unsigned body_uses = 0;

	for (unsigned i = 0; i < sources.count && key.state != KEY_INVALID; i++) {
		size_t scratch_used = reader->scratch->used;
		struct span text = SPAN("");

		if (read_source(reader, sources.first + i, &text, &body_uses) == HTTP_AMBIGUOUS) {
			key.state = KEY_INVALID;
		} else if (key.state == KEY_FOUND) {
			if (text.length > 0 && !span_equal(key.text, text))
				key.state = KEY_INVALID;
			reader->scratch->used = scratch_used;
		} else if (text.length > 0) {
			key.state = KEY_FOUND;
			key.text = text;
		}
	}
	key.awaits_body = body_uses & BODY_AWAITED;
	return key;
}
