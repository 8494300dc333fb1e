#include "http/fields.h"

#include "http/scan.h"

static char fold_name(char c)
{
	return (char)(c == '_' || c == '.' ? '-' : ascii_lower(c));
}

bool http_names_alike(struct span a, struct span b)
{
	if (a.length != b.length)
		return false;
	for (size_t i = 0; i < a.length; i++)
		if (fold_name(a.data[i]) != fold_name(b.data[i]))
			return false;
	return true;
}

#define NAMED(literal, role)                                     \
	{                                                        \
		{literal, sizeof(literal) - 1}, HTTP_ROLE_##role \
	}

static const struct {
	struct span name;
	enum http_role role;
} roles[] = {
	NAMED("connection", HOP),
	NAMED("content-encoding", CONTENT),
	NAMED("content-length", HOP),
	NAMED("content-type", CONTENT),
	NAMED("expect", EXPECT),
	NAMED("forwarded", FORWARDED_OTHER),
	NAMED("host", HOST),
	NAMED("http2-settings", HOP),
	NAMED("keep-alive", HOP),
	NAMED("proxy-authenticate", HOP),
	NAMED("proxy-authorization", HOP),
	NAMED("proxy-connection", HOP),
	NAMED("te", HOP),
	NAMED("transfer-encoding", HOP),
	NAMED("upgrade", HOP),
	NAMED("x-forwarded-for", FORWARDED_FOR),
	NAMED("x-forwarded-proto", FORWARDED_PROTO),
};

#define FORWARDED_FAMILY SPAN("x-forwarded-")

static enum http_role unless_impostor(struct span name, enum http_role role)
{
	return http_has(name, '_') || http_has(name, '.') ? HTTP_ROLE_IMPOSTOR : role;
}

/* Some servers turn every sign in a name into an underscore, so here any sign is a hyphen. */
static bool passes_for_user_field(struct span name)
{
	if (name.length != HTTP_USER_FIELD.length)
		return false;
	for (size_t i = 0; i < name.length; i++) {
		char c = ascii_lower(name.data[i]);
		bool is_sign = (c < 'a' || c > 'z') && !http_is(c, HTTP_DIGIT);

		if ((is_sign ? '-' : c) != ascii_lower(HTTP_USER_FIELD.data[i]))
			return false;
	}
	return true;
}

OUT_OF_LINE static enum http_role role_of_odd_spelling(struct span name)
{
	if (passes_for_user_field(name))
		return HTTP_ROLE_IMPOSTOR;
	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++)
		if (http_names_alike(name, roles[i].name))
			return unless_impostor(name, roles[i].role);
	if (name.length > FORWARDED_FAMILY.length &&
	    http_names_alike(http_slice(name, 0, FORWARDED_FAMILY.length), FORWARDED_FAMILY))
		return unless_impostor(name, HTTP_ROLE_FORWARDED_OTHER);
	return HTTP_ROLE_ORDINARY;
}

OUT_OF_LINE static enum http_role look_role_up(struct span name)
{
	char initial = (char)(name.data[0] | 0x20);

	/* Unrolled, the table becomes a switch on the length, and comparisons with constants. */
#pragma GCC unroll 32
	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++)
		if (name.length == roles[i].name.length && initial == roles[i].name.data[0])
			return http_is_word(name, roles[i].name) ? roles[i].role
								 : role_of_odd_spelling(name);
	return initial == FORWARDED_FAMILY.data[0] ? role_of_odd_spelling(name)
						   : HTTP_ROLE_ORDINARY;
}

/* Most fields are ordinary, and their first letter shows it. */
enum http_role http_field_role(struct span name)
{
	uint32_t initials = 0;

#pragma GCC unroll 32
	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++)
		initials |= 1u << (roles[i].name.data[0] & 31);
	return initials >> (name.data[0] & 31) & 1 ? look_role_up(name) : HTTP_ROLE_ORDINARY;
}

/* Narrower than RFC 3986: backends disagree on escapes, commas and user names in a host. */
size_t http_authority_length(struct span text)
{
	size_t end = http_skip_host_name(text);

	if (UNLIKELY(end == 0)) {
		if (!http_starts_with(text, SPAN("[")))
			return 0;
		end = http_skip(text, 1, HTTP_IPV6);
		if (end == 1 || end == text.length || text.data[end++] != ']')
			return 0;
	}
	return end < text.length && text.data[end] == ':' ? http_skip(text, end + 1, HTTP_DIGIT)
							  : end;
}

/* Scanning on past a short value lets one vector cover it. */
static bool read_host(struct span value, const struct http_head *head, struct http_facts *facts)
{
	struct span from_value = span_after(head->bytes, (size_t)(value.data - head->bytes.data));
	bool is_first = !(facts->statements & HTTP_STATES_HOST);

	facts->statements |= HTTP_STATES_HOST;
	facts->host = value;
	return is_first && http_authority_length(from_value) == value.length;
}

/* RFC 9112, section 6.3. A server may repeat itself; a client may not. */
static bool read_content_length(struct span value, struct http_head *head,
				const struct http_facts *facts)
{
	uint64_t length;

	if (!http_parse_decimal(value, &length) || facts->statements & HTTP_STATES_CHUNKED)
		return false;
	if (head->states_length)
		return head->is_response && length == head->content_length;
	head->states_length = true;
	head->content_length = length;
	head->framing = length > 0 ? HTTP_LENGTH : HTTP_NO_BODY;
	return true;
}

/* RFC 9112, section 6.1. */
static bool read_transfer_encoding(struct span value, struct http_head *head,
				   struct http_facts *facts)
{
	if (head->is_http10 || head->states_length || facts->statements & HTTP_STATES_CHUNKED)
		return false;
	facts->statements |= HTTP_STATES_CHUNKED;
	head->framing = HTTP_CHUNKED;
	return http_is_word(value, SPAN("chunked"));
}

/* Connection has no power over the fields that decide how a message is routed and read. */
static void withhold(struct http_head *head, struct span name)
{
	if (http_field_role(name) != HTTP_ROLE_ORDINARY)
		return;
	for (unsigned i = 0; i < head->field_count; i++)
		if (span_equal_any_case(http_field_name(head, i), name))
			http_withhold_field(head, i);
}

/* RFC 9110, section 7.6.1. The bound on options keeps the work linear. */
OUT_OF_LINE static bool read_connection_options(struct span list, struct http_head *head,
						struct http_facts *facts)
{
	while (list.length > 0) {
		struct span option = http_trim(http_take_until(&list, ','));

		if (http_is_word(option, SPAN("close"))) {
			facts->statements |= HTTP_STATES_CLOSE;
		} else if (http_is_word(option, SPAN("keep-alive"))) {
			facts->statements |= HTTP_STATES_KEEP_ALIVE;
		} else if (http_is_word(option, SPAN("upgrade"))) {
			facts->statements |= HTTP_STATES_UPGRADE;
		} else if (option.length > 0) {
			if (++facts->option_count > HTTP_MAX_CONNECTION_OPTIONS)
				return false;
			withhold(head, option);
		}
	}
	return true;
}

static bool read_connection(struct span value, struct http_head *head, struct http_facts *facts)
{
	if (UNLIKELY(!http_is_word(value, SPAN("keep-alive"))))
		return read_connection_options(value, head, facts);
	facts->statements |= HTTP_STATES_KEEP_ALIVE;
	return true;
}

static void read_content_type(struct span value, struct http_facts *facts)
{
	if (facts->statements & HTTP_STATES_TYPE && !span_equal(value, facts->content_type))
		facts->statements |= HTTP_STATES_RIVAL_TYPES;
	facts->statements |= HTTP_STATES_TYPE;
	facts->content_type = value;
}

OUT_OF_LINE bool http_list_has(struct span list, struct span member)
{
	while (list.length > 0)
		if (span_equal_any_case(http_trim(http_take_until(&list, ',')), member))
			return true;
	return false;
}

static bool read_field(struct span name, struct span value, struct http_head *head,
		       struct http_facts *facts)
{
	if (http_is_word(name, SPAN("host")))
		return head->is_response || read_host(value, head, facts);
	if (http_is_word(name, SPAN("connection")))
		return read_connection(value, head, facts);
	if (http_is_word(name, SPAN("content-length")))
		return read_content_length(value, head, facts);
	if (http_is_word(name, SPAN("transfer-encoding")))
		return read_transfer_encoding(value, head, facts);
	if (http_is_word(name, SPAN("content-type")))
		read_content_type(value, facts);
	else if (http_is_word(name, SPAN("upgrade")) && http_list_has(value, SPAN("websocket")))
		facts->statements |= HTTP_STATES_WEBSOCKET;
	else if (http_is_word(name, SPAN("expect")) && http_list_has(value, SPAN("100-continue")))
		facts->statements |= HTTP_STATES_CONTINUE;
	return true;
}

/* The names in read_field all differ in length, so one letter rules out nearly every other. */
static bool may_matter(struct span name)
{
	static const char initials[32] = {
		[sizeof("host") - 1] = 'h',
		[sizeof("expect") - 1] = 'e',
		[sizeof("upgrade") - 1] = 'u',
		[sizeof("connection") - 1] = 'c',
		[sizeof("content-type") - 1] = 'c',
		[sizeof("content-length") - 1] = 'c',
		[sizeof("transfer-encoding") - 1] = 't',
	};

	return (name.data[0] | 0x20) == initials[name.length % sizeof(initials)];
}

bool http_read_fields(struct http_head *head, struct http_facts *facts)
{
	const unsigned websocket = HTTP_STATES_UPGRADE | HTTP_STATES_WEBSOCKET;
	const char *bytes = head->bytes.data;

	*facts = (struct http_facts){.host = SPAN(""), .content_type = SPAN("")};
	head->content_length = 0;
	head->framing = HTTP_NO_BODY;
	head->states_length = false;
	for (unsigned i = 0, count = head->field_count; i < count; i++) {
		struct span name = {bytes + head->fields[i].name_offset,
				    head->fields[i].name_length};

		if (UNLIKELY(may_matter(name)) &&
		    !read_field(name, http_field_value(head, i), head, facts))
			return false;
	}
	head->keep_alive = !(facts->statements & HTTP_STATES_CLOSE) &&
			   (!head->is_http10 || facts->statements & HTTP_STATES_KEEP_ALIVE);
	head->upgrade = (facts->statements & websocket) == websocket && !head->is_http10;
	return true;
}
