#include "admit/user.h"

#include "http/search.h"

#define BEARER SPAN("Bearer ")
#define MAC_BASE64_BYTES 43
/* Deeper than any limit on bodies can be: the shop wrote this text, and no client. */
#define CLAIMS_DEPTH POLICY_MAX_JSON_DEPTH

/* USER.EXPIRY.SIGNATURE */
static enum proof_state check_signed(const struct keyring *keyring, int64_t now_s,
				     struct span *text)
{
	struct span signature, expiry;
	uint8_t mac[MAC_BYTES];
	int64_t expiry_s;

	if (!proof_take_last_part(text, &signature) || !mac_from_hex(signature, mac) ||
	    !proof_take_last_part(text, &expiry) || !proof_read_expiry(expiry, &expiry_s))
		return PROOF_MALFORMED;
	if (now_s >= expiry_s)
		return PROOF_EXPIRED;
	return keyring_verifies(keyring, SIGNED_LINES(SPAN("user"), expiry, *text), mac)
		       ? PROOF_GOOD
		       : PROOF_FORGED;
}

static int base64url_value(char c)
{
	if (c >= 'A' && c <= 'Z')
		return c - 'A';
	if (c >= 'a' && c <= 'z')
		return c - 'a' + 26;
	if (c >= '0' && c <= '9')
		return c - '0' + 52;
	return c == '-' ? 62 : c == '_' ? 63 : -1;
}

/* Without padding, and with no stray bits, so that bytes have one spelling. NULL for other text. */
static char *decode_base64url(char *out, struct span text)
{
	uint32_t bits = 0;
	unsigned bit_count = 0;

	for (size_t i = 0; i < text.length; i++) {
		int value = base64url_value(text.data[i]);

		if (value < 0)
			return NULL;
		bits = bits << 6 | (uint32_t)value;
		bit_count += 6;
		if (bit_count >= 8) {
			bit_count -= 8;
			*out++ = (char)(bits >> bit_count);
		}
	}
	return bit_count < 6 && (bits & ((1u << bit_count) - 1)) == 0 ? out : NULL;
}

static bool decode_part(struct span *part, struct http_scratch *scratch)
{
	struct http_search search = {.scratch = scratch, .result = HTTP_ABSENT};

	http_search_offer_encoded(&search, *part, decode_base64url);
	*part = search.value;
	return search.result == HTTP_FOUND;
}

static enum http_lookup find_member(struct span object, struct span name,
				    struct http_scratch *scratch, struct span *value)
{
	struct http_search search = {name, scratch, HTTP_ABSENT, SPAN("")};

	/* Most are absent, and to see that is far cheaper than a parse. */
	if (memchr(object.data, '\\', object.length) || http_json_may_hold(object, name))
		http_search_json(&search, object, CLAIMS_DEPTH);
	*value = search.value;
	return search.result;
}

/* Leaves `time_s` alone if the claim is absent. A fraction of a second is dropped. */
static bool read_time_claim(struct span claims, struct span name, struct http_scratch *scratch,
			    int64_t *time_s)
{
	struct span text;
	enum http_lookup found = find_member(claims, name, scratch, &text);

	if (found != HTTP_FOUND)
		return found == HTTP_ABSENT;

	struct span whole = http_take_until(&text, '.');
	return http_skip(text, 0, HTTP_DIGIT) == text.length && proof_read_time(whole, time_s);
}

/* RFC 7515 section 4.1.11: we know no extension, so none may be critical. */
static bool asks_for_hs256(struct span header, struct http_scratch *scratch)
{
	struct span value;

	return find_member(header, SPAN("alg"), scratch, &value) == HTTP_FOUND &&
	       span_equal(value, SPAN("HS256")) &&
	       find_member(header, SPAN("crit"), scratch, &value) == HTTP_ABSENT;
}

static bool is_from(struct span issuer, struct span claims, struct http_scratch *scratch)
{
	struct span value;

	return find_member(claims, SPAN("iss"), scratch, &value) == HTTP_FOUND &&
	       span_equal(value, issuer);
}

/* RFC 7519 section 4.1.3: `aud` is one name, or a list of them. */
static bool is_for(struct span audience, struct span claims, struct http_scratch *scratch)
{
	struct span value;

	if (find_member(claims, SPAN("aud"), scratch, &value) == HTTP_FOUND)
		return span_equal(value, audience);
	for (unsigned element = 1;; element++) {
		struct http_search search = {SPAN("aud"), scratch, HTTP_ABSENT, SPAN("")};

		http_search_json_element(&search, claims, CLAIMS_DEPTH, element);
		if (search.result != HTTP_FOUND || span_equal(search.value, audience))
			return search.result == HTTP_FOUND;
	}
}

static enum proof_state check_claims(const struct key_reader *reader, struct span claims,
				     int64_t now_s, struct span *name)
{
	const struct service_rules *rules = &reader->request->service->rules;
	const struct policy *policy = reader->policy;
	struct http_scratch *scratch = reader->scratch;
	int64_t expiry_s = INT64_MAX, start_s = 0;

	if (!read_time_claim(claims, SPAN("exp"), scratch, &expiry_s) ||
	    !read_time_claim(claims, SPAN("nbf"), scratch, &start_s))
		return PROOF_MALFORMED;
	if (now_s >= expiry_s || now_s < start_s)
		return now_s >= expiry_s ? PROOF_EXPIRED : PROOF_EARLY;
	if (rules->issuer.length && !is_from(policy_span(policy, rules->issuer), claims, scratch))
		return PROOF_WRONG_ISSUER;
	if (rules->audience.length &&
	    !is_for(policy_span(policy, rules->audience), claims, scratch))
		return PROOF_WRONG_AUDIENCE;

	struct span claim = policy_span(policy, rules->user_claim);
	return find_member(claims, claim, scratch, name) == HTTP_FOUND ? PROOF_GOOD
								       : PROOF_NAMELESS;
}

/* The header never chooses the algorithm, and no JSON is read before the signature has held. */
static enum proof_state check_jwt(const struct key_reader *reader, const struct keyring *keyring,
				  int64_t now_s, struct span *text)
{
	struct http_scratch *scratch = reader->scratch;
	struct span content = *text, signature, claims;
	uint8_t mac[MAC_BYTES];

	if (content.length > BEARER.length &&
	    span_equal_any_case(http_slice(content, 0, BEARER.length), BEARER))
		content = http_trim(span_after(content, BEARER.length));
	if (!proof_take_last_part(&content, &signature))
		return PROOF_MALFORMED;
	if (signature.length != MAC_BASE64_BYTES || !decode_base64url((char *)mac, signature) ||
	    !keyring_verifies(keyring, SIGNED_LINES(content), mac))
		return PROOF_FORGED;

	struct span header = content;
	if (!proof_take_last_part(&header, &claims) || !decode_part(&header, scratch) ||
	    !decode_part(&claims, scratch))
		return PROOF_MALFORMED;
	if (!asks_for_hs256(header, scratch))
		return PROOF_WRONG_ALGORITHM;
	return check_claims(reader, claims, now_s, text);
}

/* It goes into a header, whose reader would trim it, and into lines that are signed. */
static bool is_usable_name(struct span name, enum user_proof proof)
{
	for (size_t i = 0; i < name.length; i++)
		if ((uint8_t)name.data[i] < ' ' || name.data[i] == '\x7f')
			return false;
	return proof == USER_UNVERIFIED ||
	       (name.length > 0 && name.length <= POLICY_MAX_USER_BYTES &&
		http_trim(name).length == name.length);
}

struct user user_read(const struct key_reader *reader, const struct keyring *keyring, int64_t now_s)
{
	const struct policy_service *service = reader->request->service;
	enum user_proof proof = service->rules.user_proof;
	struct key_text given = key_read_text(reader, service->user_sources);
	struct user user = {PROOF_GOOD, given.awaits_body, SPAN("")};

	if (given.state != KEY_FOUND)
		user.state = given.state == KEY_ABSENT ? PROOF_ABSENT : PROOF_AMBIGUOUS;
	else if (proof == USER_SIGNED)
		user.state = check_signed(keyring, now_s, &given.text);
	else if (proof == USER_JWT)
		user.state = check_jwt(reader, keyring, now_s, &given.text);
	if (user.state == PROOF_GOOD && !is_usable_name(given.text, proof))
		user.state = PROOF_NAMELESS;
	if (user.state == PROOF_GOOD)
		user.name = given.text;
	return user;
}

bool user_may_be_blocked(const struct key_reader *reader, const struct lists *lists)
{
	const struct policy_service *service = reader->request->service;
	struct key_text given = key_read_text(reader, service->user_sources);
	struct span part;

	if (given.state != KEY_FOUND || given.awaits_body)
		return given.state == KEY_INVALID || given.awaits_body;
	if (service->rules.user_proof == USER_JWT)
		return true;
	if (service->rules.user_proof == USER_SIGNED && proof_take_last_part(&given.text, &part))
		proof_take_last_part(&given.text, &part);
	return lists_blocks_user(lists, lists_user_key(lists, given.text));
}
