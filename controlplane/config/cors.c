/* A service's `cors`, rendered as the header lines that replies get. */
#include <ctype.h>

#include "common/hash.h"
#include "controlplane/config/answers.h"

#define DEFAULT_MAX_AGE_MS (10 * 60 * 1000)
#define MOST_MAX_AGE_MS (24 * 3600 * 1000)

struct name_list {
	char text[POLICY_MAX_EXPOSED_BYTES];
};

struct cors_draft {
	struct policy_cors cors;
	bool allows_any;
	uint64_t max_age_ms;
	struct name_list methods, headers, exposed;
};

static bool is_authority(const char *text)
{
	const char *allowed =
		*text == '[' ? "0123456789abcdef:.[]" : "0123456789abcdefghijklmnopqrstuvwxyz-._:";

	return *text && text[strspn(text, allowed)] == '\0';
}

static void cut_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text);

	if (length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0)
		text[length - strlen(suffix)] = '\0';
}

/* In lower case, and without a last slash or the scheme's own port. */
static void spell_as_browsers_do(const struct value *value,
				 char origin[POLICY_MAX_ORIGIN_BYTES + 1])
{
	const char *given = value_text(value);
	size_t length = strnlen(given, POLICY_MAX_ORIGIN_BYTES);

	for (size_t i = 0; i < length; i++)
		origin[i] = ascii_lower(given[i]);
	origin[length] = '\0';
	if (strcmp(given, "*") == 0)
		return;
	cut_suffix(origin, "/");
	if (strncmp(origin, "https://", 8) == 0)
		cut_suffix(origin, ":443");
	if (strncmp(origin, "http://", 7) == 0)
		cut_suffix(origin, ":80");

	const char *rest = origin + strspn(origin, "abcdefghijklmnopqrstuvwxyz0123456789+-.");
	if (given[length] || rest == origin || strncmp(rest, "://", 3) != 0 ||
	    !is_authority(rest + 3))
		value_fail(value,
			   "\"%.80s\" is not an origin; write it in ASCII like "
			   "\"https://shop.example\", "
			   "with no path or wildcard, or \"*\" alone for any",
			   given);
}

static void read_origin(const struct value *value, void *target)
{
	struct policy_answers *answers = &policy_of(value)->answers;
	struct cors_draft *draft = target;
	char origin[POLICY_MAX_ORIGIN_BYTES + 1];
	struct hash_key key;

	spell_as_browsers_do(value, origin);
	hash_key_init(&key, HASH_SIPHASH, (const uint8_t[HASH_SECRET_BYTES]){0});
	answers->origins[policy_claim(value, &answers->origin_count, POLICY_MAX_ORIGINS, "origins",
				      &draft->cors.origins)] = (struct policy_origin){
		policy_add_text(value, span_of(origin)),
		hash_bytes(&key, 0, origin, strlen(origin)) | 1,
	};
	draft->allows_any |= strcmp(origin, "*") == 0;
	if (draft->allows_any && draft->cors.origins.count > 1)
		value_fail(value, "\"*\" already allows every origin; keep it or the others");
}

static void read_origins(const struct value *value, void *draft)
{
	value_each_of_some(value, read_origin, draft);
}

static void read_credentials(const struct value *value, void *target)
{
	struct cors_draft *draft = target;

	draft->cors.allows_credentials = value_boolean(value);
	if (draft->cors.allows_credentials && draft->allows_any)
		value_fail(value,
			   "with the origin \"*\", any site could act in your users' name; list "
			   "the origins, or remove credentials");
}

static bool list_has(const struct name_list *list, struct span name)
{
	for (const char *next = list->text; *next; next += strspn(next, ", ")) {
		struct span listed = {next, strcspn(next, ",")};

		if (span_equal_any_case(listed, name))
			return true;
		next += listed.length;
	}
	return false;
}

static void add_name(const struct value *value, struct name_list *list, struct span name)
{
	size_t used = strlen(list->text), room = sizeof(list->text) - used;

	if (!list_has(list, name) &&
	    (size_t)snprintf(list->text + used, room, "%s%.*s", used ? ", " : "", (int)name.length,
			     name.data) >= room)
		value_fail(value, "the names pass %d bytes; use fewer", POLICY_MAX_EXPOSED_BYTES);
}

static void read_listed_name(const struct value *value, void *list)
{
	const char *name = value_text(value);

	if (!is_http_token(name) || strchr(name, '*'))
		value_fail(value, "\"%.80s\" is not a name; write a list like %s", name,
			   strcmp(value->key->name, "methods") == 0
				   ? "[GET, POST], or remove the key for any"
				   : "[Content-Type, X-Trace]");
	add_name(value, list, span_of(name));
}

static void read_names(const struct value *value, void *list)
{
	value_each_of_some(value, read_listed_name, list);
}

static void read_methods(const struct value *value, void *target)
{
	struct name_list *list = target;

	read_names(value, list);
	for (char *c = list->text; *c; c++)
		*c = (char)toupper((unsigned char)*c);
}

static void read_max_age(const struct value *value, void *field)
{
	uint64_t *max_age_ms = field;

	if (!duration_parse(value_text(value), max_age_ms) || *max_age_ms > MOST_MAX_AGE_MS)
		value_fail(value, "\"%.80s\" is not a duration of up to 1d; write it like 10min",
			   value_text(value));
}

static const struct key cors_keys[] = {
	{"origins", read_origins, .required = "[\"https://shop.example\"]"},
	{"credentials", .read = read_credentials},
	{"methods", read_methods, .offset = offsetof(struct cors_draft, methods)},
	{"headers", read_names, .offset = offsetof(struct cors_draft, headers)},
	{"expose", read_names, .offset = offsetof(struct cors_draft, exposed)},
	{"max_age", read_max_age, .offset = offsetof(struct cors_draft, max_age_ms)},
	{0},
};

static void add_token_headers(const struct value *value, const struct policy_service *service,
			      struct cors_draft *draft)
{
	const struct policy *policy = policy_of(value);

	for (unsigned i = 0; i < service->routes.count; i++) {
		const struct route_rules *rules = &policy->routes[service->routes.first + i].rules;

		if (rules->grant.step.length > 0 && !rules->grant.is_cookie)
			add_name(value, &draft->exposed, policy_span(policy, rules->grant.header));
		for (unsigned s = 0; draft->headers.text[0] && s < rules->demand.sources.count;
		     s++) {
			const struct policy_source *source =
				&policy->sources[rules->demand.sources.first + s];

			if (source->kind == SOURCE_HEADER)
				add_name(value, &draft->headers, policy_span(policy, source->name));
		}
	}
}

static void render(const struct value *value, struct cors_draft *draft)
{
	char allowance[POLICY_MAX_ALLOWANCE_BYTES], lines[POLICY_MAX_REPLY_HEAD_BYTES];
	bool lists_headers = draft->headers.text[0] != '\0';

	snprintf(allowance, sizeof(allowance), "Access-Control-Allow-Origin: %s\r\n%s",
		 draft->allows_any ? "*" : BLANK_ORIGIN,
		 draft->cors.allows_credentials ? "Access-Control-Allow-Credentials: true\r\n"
						: "");
	draft->cors.allowance = policy_add_text(value, span_of(allowance));
	draft->cors.exposed = policy_add_text(value, span_of(draft->exposed.text));

	snprintf(lines, sizeof(lines), "%sAccess-Control-Expose-Headers: %s\r\nVary: Origin\r\n",
		 allowance, draft->exposed.text);
	draft->cors.refusal_lines = policy_add_text(value, span_of(lines));

	snprintf(lines, sizeof(lines),
		 "%sAccess-Control-Allow-Methods: %s\r\n%s%s%sAccess-Control-Max-Age: %u\r\n",
		 allowance, draft->methods.text[0] ? draft->methods.text : BLANK_ASKED_METHOD,
		 lists_headers ? "Access-Control-Allow-Headers: " : BLANK_ASKED_HEADERS,
		 draft->headers.text, lists_headers ? "\r\n" : "",
		 (unsigned)(draft->max_age_ms / 1000));
	draft->cors.preflight_lines = policy_add_text(value, span_of(lines));
}

/* Browsers refuse a reply that allows an origin twice. */
static void check_reply(const struct value *value, const struct policy_reply *reply)
{
	static const char line[] = "\r\naccess-control-allow-";
	struct span head = policy_span(policy_of(value), reply->head);

	for (size_t i = 0; i + strlen(line) < head.length; i++)
		if (strncasecmp(head.data + i, line, strlen(line)) == 0)
			value_fail(value,
				   "cors and a reply's own Access-Control-Allow headers would both "
				   "be sent; remove those headers");
}

void cors_check_general_reply(const struct value *value, const struct policy_reply *reply)
{
	if (policy_of(value)->answers.origin_count > 0)
		check_reply(value, reply);
}

void read_cors(const struct value *value, void *target)
{
	struct policy *policy = policy_of(value);
	struct policy_service *service = target;
	struct cors_draft draft = {.max_age_ms = DEFAULT_MAX_AGE_MS, .exposed = {"Retry-After"}};

	value_read_mapping(value, cors_keys, &draft);
	add_token_headers(value, service, &draft);
	render(value, &draft);
	for (unsigned i = 0; i < service->routes.count; i++) {
		struct policy_range own = policy->routes[service->routes.first + i].answers.replies;

		for (unsigned r = own.first; r < own.first + own.count; r++)
			check_reply(value, &policy->answers.replies[r].reply);
	}
	service->cors = draft.cors;
	policy->answers.has_any = true;
}
