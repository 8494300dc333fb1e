/* Files of secrets, and a service's `user`, which one may verify. No message quotes a secret. */
#include <jansson.h>
#include <unistd.h>

#include "controlplane/config/rules.h"
#include "controlplane/config/sections.h"

#define MOST_FILE_BYTES (1u << 20)
#define LEAST_SAFE_BYTES 16
#define UTF8_MARK SPAN("\xef\xbb\xbf")
#define EXAMPLE_START SPAN("example only:") /* of config/example.secret */
#define MAKE_ONE "`openssl rand -hex 32`"

static bool starts_with(struct span text, struct span start)
{
	return text.length >= start.length && memcmp(text.data, start.data, start.length) == 0;
}

static bool ends_line(char c)
{
	return c == '\r' || c == '\n';
}

/* Random bytes hold line ends too, so they must not be taken for lines. */
static bool is_text(struct span bytes)
{
	for (size_t i = 0; i < bytes.length; i++)
		if ((uint8_t)bytes.data[i] < ' ' && bytes.data[i] != '\t' &&
		    !ends_line(bytes.data[i]))
			return false;

	json_t *utf8 = json_stringn(bytes.data, bytes.length);
	bool is_utf8 = utf8 != NULL;
	json_decref(utf8);
	return is_utf8;
}

static bool is_utf16(struct span bytes)
{
	return bytes.length >= 4 && ((starts_with(bytes, SPAN("\xff\xfe")) && !bytes.data[3]) ||
				     (starts_with(bytes, SPAN("\xfe\xff")) && !bytes.data[2]));
}

static void add_secret(const struct value *value, struct policy_secrets *secrets,
		       struct span secret)
{
	if (secrets->count == POLICY_MAX_SECRETS)
		value_fail(value, "%s holds more than %d secrets, one a line; remove the oldest",
			   value_path(value), POLICY_MAX_SECRETS);
	if (secret.length > POLICY_MAX_SECRET_BYTES)
		value_fail(value, "a secret in %s is over %d bytes; make one with " MAKE_ONE,
			   value_path(value), POLICY_MAX_SECRET_BYTES);
	if (secret.length < LEAST_SAFE_BYTES)
		value_warn(value,
			   "secret %u in %s is short enough to guess; make one with " MAKE_ONE,
			   secrets->count + 1, value_path(value));
	if (starts_with(secret, EXAMPLE_START))
		value_warn(value,
			   "secret %u in %s is the public example, with which anyone can sign; "
			   "make your own with " MAKE_ONE,
			   secrets->count + 1, value_path(value));
	secrets->texts[secrets->count++] = policy_add_text(value, secret);
}

static void add_lines(const struct value *value, struct policy_secrets *secrets, struct span rest)
{
	while (rest.length > 0) {
		size_t length = 0;

		while (length < rest.length && !ends_line(rest.data[length]))
			length++;

		struct span line = span_trimmed((struct span){rest.data, length});
		if (line.length > 0)
			add_secret(value, secrets, line);
		rest = span_after(rest, MIN(length + 1, rest.length));
	}
}

static struct span read_secret_bytes(const struct value *value)
{
	if (!value->reader->is_for_replay || access(value_path(value), R_OK) == 0)
		return value_file(value, MOST_FILE_BYTES);
	value_warn(value, "cannot read %s, so no recorded token or signed user will pass",
		   value_path(value));
	return SPAN("a stand-in for a replay's secret");
}

static void read_secrets(const struct value *value, void *target)
{
	struct span bytes = read_secret_bytes(value);
	struct policy_secrets *secrets = target;

	if (is_utf16(bytes))
		value_fail(value, "%s is UTF-16; save it as UTF-8 text", value_path(value));
	if (!is_text(bytes))
		add_secret(value, secrets, bytes);
	else
		add_lines(value, secrets,
			  span_after(bytes, starts_with(bytes, UTF8_MARK) ? UTF8_MARK.length : 0));
	if (secrets->count == 0)
		value_fail(value, "%s is empty; fill it from " MAKE_ONE, value_path(value));
}

void read_secret_file(const struct value *value, void *unused)
{
	(void)unused;
	read_secrets(value, &policy_of(value)->rules.secrets);
}

void require_secret(const struct value *value)
{
	if (policy_of(value)->rules.secrets.count == 0)
		value_fail(value,
			   "this needs a secret; add secret_file: /etc/rushgate/secret at the "
			   "top level, and fill that file from " MAKE_ONE);
}

/* A rotation puts the new secret first, so the last is the one that stays. */
struct policy_text lottery_secret(const struct policy_secrets *secrets)
{
	return secrets->texts[secrets->count - 1];
}

void read_lottery_secret(const struct value *value, void *secret)
{
	struct policy_secrets secrets = {0};

	read_secrets(value, &secrets);
	*(struct policy_text *)secret = lottery_secret(&secrets);
}

static void read_proof(const struct value *value, void *proof)
{
	*(enum user_proof *)proof = USER_SIGNED + value_choice(value, CHOICES("signed", "jwt"));
}

static struct policy_text claim_text(const struct value *value, const struct service_rules *rules)
{
	if (rules->user_proof != USER_JWT)
		value_fail(value, "only a JWT has claims; write verify: jwt, or remove the key");
	if (!*value_text(value))
		value_fail(value, "the value is empty; give one, or remove the key");
	return policy_add_text(value, span_of(value_text(value)));
}

static void read_audience(const struct value *value, void *rules)
{
	((struct service_rules *)rules)->audience = claim_text(value, rules);
}

static void read_issuer(const struct value *value, void *rules)
{
	((struct service_rules *)rules)->issuer = claim_text(value, rules);
}

static void read_claim(const struct value *value, void *rules)
{
	((struct service_rules *)rules)->user_claim = claim_text(value, rules);
	if (!is_source_name(SOURCE_JSON, value_text(value)))
		value_fail(value, "\"%.80s\" is not a claim; write it like sub or user.id",
			   value_text(value));
}

#define SERVICE_FIELD(field) offsetof(struct policy_service, field)

static const struct key user_keys[] = {
	{"from", read_sources, SERVICE_FIELD(user_sources), .required = "cookie:session"},
	{"verify", read_proof, SERVICE_FIELD(rules.user_proof), .required = "jwt (or signed)"},
	{"claim", read_claim, .offset = SERVICE_FIELD(rules)},
	{"audience", read_audience, .offset = SERVICE_FIELD(rules)},
	{"issuer", read_issuer, .offset = SERVICE_FIELD(rules)},
	{"secret_file", read_secrets, .offset = SERVICE_FIELD(rules.user_secrets)},
	{0},
};

void read_user(const struct value *value, void *service_draft)
{
	struct policy_service *service = &((struct service_draft *)service_draft)->service;
	struct service_rules *rules = &service->rules;

	if (value->node->type != YAML_MAPPING_NODE) {
		read_sources(value, &service->user_sources);
		return;
	}
	value_read_mapping(value, user_keys, service);
	if (rules->user_proof == USER_JWT && rules->user_claim.length == 0)
		rules->user_claim = policy_add_text(value, SPAN("sub"));
	if (rules->user_secrets.count == 0) {
		require_secret(value);
		rules->user_secrets = policy_of(value)->rules.secrets;
	}
}
