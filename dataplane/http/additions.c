#include "http/additions.h"

#include "http/caching.h"
#include "http/fields.h"
#include "http/reply.h"

#define CORS_FAMILY SPAN("access-control-")

/* With room for the fixed words of each line, and the token. */
_Static_assert(POLICY_MAX_ALLOWANCE_BYTES + POLICY_MAX_ORIGIN_BYTES + POLICY_MAX_EXPOSED_BYTES +
			       POLICY_MAX_TOKEN_NAME_BYTES + 1024 <=
		       HTTP_FORWARD_GROWTH_BYTES,
	       "a head has room for all additions at once");

static bool is_cors_field(struct span name)
{
	return name.length > CORS_FAMILY.length &&
	       http_is_word(http_slice(name, 0, CORS_FAMILY.length), CORS_FAMILY);
}

/* Each of these could let a cache further on hand one user's token to the next. */
static bool invites_caching(struct span name)
{
	return http_instructs_caches(name) || http_is_word(name, SPAN("expires")) ||
	       http_is_word(name, SPAN("x-accel-expires"));
}

static bool is_replaced(struct span name, const struct http_additions *additions)
{
	const struct http_token_addition *token = &additions->token;

	if (token->text.length > 0 &&
	    (invites_caching(name) ||
	     (!token->is_cookie && span_equal_any_case(name, token->name))))
		return true;
	return (additions->cors.applies && is_cors_field(name)) ||
	       (additions->is_from_cache && http_is_word(name, SPAN("age")));
}

static char *put_new_names(char *out, const char *list, struct span names)
{
	while (names.length > 0) {
		struct span name = http_trim(http_take_until(&names, ','));

		if (name.length > 0 &&
		    !http_list_has((struct span){list, (size_t)(out - list)}, name))
			out = span_put(span_put(out, SPAN(",")), name);
	}
	return out;
}

/* One line, with ours first and then those that the backend exposes. */
static char *put_exposed(char *out, const struct http_head *head, struct span ours)
{
	char *list = span_put(out, SPAN("Access-Control-Expose-Headers: "));

	out = span_put(list, ours);
	for (unsigned i = 0; i < head->field_count; i++)
		if (http_is_word(http_field_name(head, i), SPAN("access-control-expose-headers")))
			out = put_new_names(out, list, http_field_value(head, i));
	return span_put(out, CRLF);
}

static bool varies_by_origin(const struct http_head *head)
{
	for (unsigned i = 0; i < head->field_count; i++)
		if (http_is_word(http_field_name(head, i), SPAN("vary")) &&
		    !http_field_is_withheld(head, i) &&
		    http_list_has(http_field_value(head, i), SPAN("origin")))
			return true;
	return false;
}

static char *put_cors(char *out, const struct http_head *head,
		      const struct http_cors_addition *cors)
{
	struct http_writer allowance = {out, 0,
					POLICY_MAX_ALLOWANCE_BYTES + POLICY_MAX_ORIGIN_BYTES};

	if (cors->origin.length > 0 &&
	    http_fill_blanks(&allowance, cors->allowance,
			     &(struct http_blanks){.origin = cors->origin}))
		out = put_exposed(out + allowance.length, head, cors->exposed);
	/* Also without an origin, or a cache would give that reply to a page that has one. */
	return varies_by_origin(head) ? out : span_put(out, SPAN("Vary: Origin\r\n"));
}

static char *put_cookie(char *out, const struct http_token_addition *token)
{
	out = span_put(span_put(out, SPAN("Set-Cookie: ")), token->name);
	out = span_put(span_put(out, SPAN("=")), token->text);
	out = http_put_decimal(span_put(out, SPAN("; Path=/; Max-Age=")), token->ttl_s);
	out = span_put(out, SPAN("; HttpOnly"));
	if (token->is_secure)
		out = span_put(out, SPAN("; Secure"));
	/* Browsers take None only together with Secure. */
	return span_put(out, token->is_secure && token->crosses_sites ? SPAN("; SameSite=None")
								      : SPAN("; SameSite=Lax"));
}

static char *put_token(char *out, const struct http_token_addition *token)
{
	if (token->is_cookie)
		out = put_cookie(out, token);
	else
		out = span_put(span_put(span_put(out, token->name), SPAN(": ")), token->text);
	return span_put(out, SPAN("\r\nCache-Control: no-store\r\n"));
}

static char *put_age(char *out, const struct http_head *head, uint32_t age_s)
{
	uint64_t earlier_s;

	if (!http_parse_decimal(http_first_value(head, SPAN("age")), &earlier_s))
		earlier_s = 0;
	return span_put(http_put_decimal(span_put(out, SPAN("Age: ")), earlier_s + age_s), CRLF);
}

size_t http_forward_with_additions(char *out, const struct http_response *response,
				   const struct http_recipient *recipient,
				   const struct http_additions *additions)
{
	const struct http_head *head = &response->head;
	struct http_response kept = *response;

	for (unsigned i = 0; i < head->field_count; i++)
		if (is_replaced(http_field_name(head, i), additions))
			http_withhold_field(&kept.head, i);

	char *end = out + http_forward_response(out, &kept, recipient) - CRLF.length;
	if (additions->cors.applies)
		end = put_cors(end, head, &additions->cors);
	if (additions->token.text.length > 0)
		end = put_token(end, &additions->token);
	if (additions->is_from_cache)
		end = put_age(end, head, additions->age_s);
	return (size_t)(span_put(end, CRLF) - out);
}
