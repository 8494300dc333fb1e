/* How a trusted proxy names its client: the PROXY protocol, X-Forwarded-For and Forwarded. */
#include "fuzz/fuzz.h"
#include "http/client.h"
#include "http/scan.h"

#define CLIENT "198.18.0.7"

static const char *proxy_header_breaks(struct span input)
{
	struct address client = {0}, again = {0};
	size_t cut = cut_for(input) % (input.length + 1), length = 0, length_again = 0;
	enum http_parse whole = proxy_protocol_parse(input, &length, &client);
	enum http_parse part =
		proxy_protocol_parse(http_slice(input, 0, cut), &length_again, &again);

	REQUIRE(whole != HTTP_INCOMPLETE || input.length < PROXY_PROTOCOL_MAX_BYTES);
	REQUIRE(part == HTTP_INCOMPLETE || part == whole);
	if (whole != HTTP_COMPLETE) {
		REQUIRE(address_equal(&client, &(struct address){0}));
		return NULL;
	}
	REQUIRE(length > 0 && length <= MIN(input.length, PROXY_PROTOCOL_MAX_BYTES));
	REQUIRE((part == HTTP_COMPLETE) == (cut >= length));
	REQUIRE(part != HTTP_COMPLETE ||
		(length_again == length && address_equal(&again, &client)));
	return NULL;
}

/* Its text holds both header names, and it trusts 198.19.0.0/24. */
static const struct policy *trusting_policy(void)
{
	static struct policy *policy;
	struct span names = SPAN("X-Forwarded-For");

	if (!policy) {
		policy = calloc(1, sizeof(*policy) + names.length);
		span_put(policy->text, names);
		prefix_parse(SPAN("198.19.0.0/24"), &policy->proxies[0]);
	}
	return policy;
}

/* The peer, which is all zeros, if the request is malformed. */
static struct address client_of(struct span start, struct span value, struct span end,
				struct policy_text header)
{
	struct policy_service service = {.trusted_proxies = {0, 1}, .client_header = header};
	struct http_request request;
	struct address peer = {0};
	size_t length;
	FREED_ON_RETURN char *head = join(start, value, end, &length);

	if (http_parse_request((struct span){head, length}, SIZE_MAX, &request) != HTTP_COMPLETE)
		return peer;
	return http_forwarded_client(trusting_policy(), &service, &request, &peer);
}

/* Whatever a client claims, the entry that a proxy appends decides. */
static const char *claim_is_believed(struct span claim)
{
	struct span list = SPAN("GET / HTTP/1.0\r\nX-Forwarded-For: ");
	struct span elements = SPAN("GET / HTTP/1.0\r\nForwarded: ");
	struct policy_text list_name = {0, strlen("X-Forwarded-For")};
	struct policy_text elements_name = {strlen("X-"), strlen("Forwarded")};
	struct address client, found;

	claim.length = MIN(http_skip_text(claim, 0), 4096);
	REQUIRE(address_parse(SPAN(CLIENT), &client));
	found = client_of(list, claim, SPAN(", " CLIENT ", 198.19.0.2\r\n\r\n"), list_name);
	REQUIRE(address_equal(&found, &client));
	found = client_of(elements, claim, SPAN(",for=\"" CLIENT ":1\"\r\n\r\n"), elements_name);
	REQUIRE(address_equal(&found, &client));

	/* Read alone, it need only stay within its bytes. */
	client_of(list, claim, SPAN("\r\n\r\n"), list_name);
	client_of(elements, claim, SPAN("\r\n\r\n"), elements_name);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span input = {(const char *)data, size};

	abort_if(proxy_header_breaks(input));
	abort_if(claim_is_believed(input));
	return 0;
}
