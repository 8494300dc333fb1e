/* Lists of hops are read from the right: everything further left is the client's own word. */
#include "http/client.h"

#include "http/fields.h"

/* Takes the last member off an X-Forwarded-For list, which some proxies part with spaces alone. */
static struct span take_last_word(struct span *list)
{
	size_t start = list->length;

	while (start > 0 && list->data[start - 1] != ',' && !http_is_blank(list->data[start - 1]))
		start--;

	struct span word = span_after(*list, start);
	list->length = start > 0 ? start - 1 : 0;
	return word;
}

/* Likewise where members hold quoted strings. A quote left open by the client is never reached. */
static struct span take_last_member(struct span *list, char separator)
{
	size_t start = list->length;
	bool is_quoted = false;

	for (; start > 0 && (is_quoted || list->data[start - 1] != separator); start--) {
		bool is_escaped = is_quoted && start > 1 && list->data[start - 2] == '\\';

		if (list->data[start - 1] == '"' && !is_escaped)
			is_quoted = !is_quoted;
	}

	struct span member = span_after(*list, start);
	list->length = start > 0 ? start - 1 : 0;
	return http_trim(member);
}

/* RFC 7239, section 5.2. Empty if the element names nobody. */
static struct span forwarded_for(struct span element)
{
	while (element.length > 0) {
		struct span pair = take_last_member(&element, ';');

		if (http_is_word(http_take_until(&pair, '='), SPAN("for")))
			return pair;
	}
	return element;
}

static bool parse_without_zone(struct span text, struct address *address)
{
	return address_parse(http_take_until(&text, '%'), address);
}

/* An address of either family, with or without quotes, brackets, a zone and a port. */
static bool parse_node(struct span node, struct address *address)
{
	node = http_unquote(node);
	if (http_starts_with(node, SPAN("["))) {
		bool is_closed = http_has(node, ']');
		struct span inside = span_after(http_take_until(&node, ']'), 1);

		return is_closed && (node.length == 0 || node.data[0] == ':') &&
		       parse_without_zone(inside, address);
	}
	if (parse_without_zone(node, address))
		return true;

	const char *colon = memrchr(node.data, ':', node.length);
	return colon && parse_without_zone(http_slice(node, 0, colon - node.data), address);
}

struct address http_forwarded_client(const struct policy *policy,
				     const struct policy_service *service,
				     const struct http_request *request, const struct address *peer)
{
	const struct http_head *head = &request->head;
	struct span header = policy_span(policy, service->client_header);
	bool is_rfc7239 = span_equal_any_case(header, SPAN("forwarded"));
	struct address nearest = *peer, hop;

	/* Withheld fields count too: some proxies pass on the Connection that a client wrote. */
	for (unsigned i = head->field_count; i-- > 0;) {
		if (!span_equal_any_case(http_field_name(head, i), header))
			continue;
		for (struct span list = http_field_value(head, i); list.length > 0;) {
			struct span entry =
				is_rfc7239 ? take_last_member(&list, ',') : take_last_word(&list);

			if (entry.length == 0)
				continue;
			if (!parse_node(is_rfc7239 ? forwarded_for(entry) : entry, &hop))
				return nearest;
			if (!policy_trusts(policy, service, &hop))
				return hop;
			nearest = hop;
		}
	}
	return nearest;
}

bool http_forwarded_securely(const struct http_head *head)
{
	struct span protocols = http_first_value(head, SPAN("x-forwarded-proto"));

	return span_equal_any_case(http_trim(http_take_until(&protocols, ',')), SPAN("https"));
}
