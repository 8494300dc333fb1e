/* Limits, and the sources that name a request's user, item and other keys. */
#include "controlplane/config/rules.h"
#include "controlplane/config/scope.h"
#include "controlplane/config/sections.h"

#define MAX_SOURCE_NAME_BYTES 255
#define MAX_KEY_PARTS 8
#define MAX_BUCKET_NS (UINT64_C(1) << 62)

bool is_source_name(enum source_kind kind, const char *name)
{
	size_t length = strlen(name);

	if (length == 0 || length > MAX_SOURCE_NAME_BYTES || *name == ' ')
		return false;
	if (kind == SOURCE_HEADER)
		return is_http_token(name);
	if (kind == SOURCE_COOKIE)
		return !strpbrk(name, "=; ");
	return kind != SOURCE_JSON ||
	       (name[0] != '.' && name[length - 1] != '.' && !strstr(name, ".."));
}

/* As in "items[0].sku", "items.0.sku", "items.*.sku" or "$.sku". */
static bool is_more_than_keys(const char *name)
{
	for (const char *part = name; *part; part += *part == '.') {
		size_t length = strcspn(part, ".");

		if (strspn(part, "0123456789*$") == length)
			return true;
		part += length;
	}
	return strpbrk(name, "[]") != NULL;
}

/* The judge sees only the fields that pass to the backend as they came. */
static bool ends_at_gateway(const char *name)
{
	static const char *const fields[] = {
		"connection",          "content-length",   "expect",
		"http2-settings",      "keep-alive",       "proxy-authenticate",
		"proxy-authorization", "proxy-connection", "te",
		"transfer-encoding",   "upgrade",
	};
	char dashed[MAX_SOURCE_NAME_BYTES];
	size_t length = 0;

	for (; name[length]; length++)
		dashed[length] = (char)(strchr("_.", name[length]) ? '-' : name[length]);
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
		if (span_equal_any_case((struct span){dashed, length}, span_of(fields[i])))
			return true;
	return false;
}

static void check_source_name(const struct value *value, enum source_kind kind, const char *name)
{
	const char *text = value_text(value);

	if (!is_source_name(kind, name))
		value_fail(value,
			   "\"%.80s\" has no usable name; write it like %suid, with no space", text,
			   source_names[kind]);
	if (kind == SOURCE_JSON && is_more_than_keys(name))
		value_fail(value,
			   "\"%.80s\" has an index or a wildcard, and arrays are not entered; "
			   "name keys of objects alone, like json:order.sku",
			   text);
	if (kind == SOURCE_HEADER && ends_at_gateway(name))
		value_fail(value,
			   "\"%.80s\" is about the connection or the framing, which rules never "
			   "see; name another header",
			   text);
}

/* Returns SOURCE_KIND_COUNT when the text starts like no source. */
static enum source_kind kind_of(const char *text)
{
	enum source_kind kind = 0;

	for (; kind < SOURCE_KIND_COUNT; kind++)
		if (kind < SOURCE_IP
			    ? !strncmp(text, source_names[kind], strlen(source_names[kind]))
			    : !strcmp(text, source_names[kind]))
			break;
	return kind;
}

/* Kinds from `end` on are refused. */
static struct policy_source parse_source(const struct value *value, enum source_kind end)
{
	const char *text = value->node->type == YAML_MAPPING_NODE ? "" : value_text(value);
	enum source_kind kind = kind_of(text);

	if (kind >= end)
		value_fail(value,
			   "\"%.80s\" is not a source; write %squery:NAME, cookie:NAME, "
			   "header:NAME, form:NAME or json:dotted.name, with no space",
			   text, end > SOURCE_IP ? "ip, user, item, route, " : "");

	const char *name = text + strlen(source_names[kind]);
	if (kind < SOURCE_IP)
		check_source_name(value, kind, name);
	return (struct policy_source){kind, policy_add_text(value, span_of(name))};
}

struct policy_source value_source(const struct value *value)
{
	return parse_source(value, SOURCE_IP);
}

static enum source_kind add_source(const struct value *value, struct policy_range *range,
				   enum source_kind end)
{
	struct policy_source source = parse_source(value, end);

	*POLICY_APPEND(value, sources, source_count, range) = source;
	return source.kind;
}

static void read_source(const struct value *value, void *range)
{
	add_source(value, range, SOURCE_IP);
}

void read_sources(const struct value *value, void *range)
{
	value_each_of_some(value, read_source, range);
}

struct limit_draft {
	struct policy_limit limit;
	const struct limit_scope *scope;
};

void require_user(const struct value *value, bool service_has_user)
{
	if (!service_has_user)
		value_fail(value, "nothing says who the user is; add user: cookie:NAME or another "
				  "source to the service");
}

static void read_key_part(const struct value *value, void *target)
{
	struct limit_draft *draft = target;
	enum source_kind kind = add_source(value, &draft->limit.key, SOURCE_KIND_COUNT);

	if (kind == SOURCE_USER)
		require_user(value, draft->scope->has_user);
	if (kind == SOURCE_ITEM && !draft->scope->has_item)
		value_fail(value, "nothing says what the item is; add item: query:NAME to the "
				  "route, or {item} to its path");
	if (draft->limit.key.count > MAX_KEY_PARTS)
		value_fail(value, "a key has at most %d parts; list fewer", MAX_KEY_PARTS);
}

static void read_key(const struct value *value, void *draft)
{
	value_each_of_some(value, read_key_part, draft);
}

/* "5s", or "s" for one of the unit. */
static bool parse_period(struct span text, uint64_t *period_ms)
{
	char period[32];
	bool has_number = text.length && strchr("0123456789.", text.data[0]);

	return text.length < sizeof(period) - 1 &&
	       snprintf(period, sizeof(period), "%s%.*s", has_number ? "" : "1", (int)text.length,
			text.data) > 0 &&
	       duration_parse(period, period_ms);
}

void read_rate(const struct value *value, void *target)
{
	struct policy_limit *limit = target;
	const char *text = value_text(value), *slash = strchr(text, '/');
	uint64_t count, period_ms;

	if (!slash || !number_parse(span_trimmed((struct span){text, slash - text}), &count) ||
	    count == 0 || !parse_period(span_trimmed(span_of(slash + 1)), &period_ms))
		value_fail(value,
			   "\"%.80s\" is not a rate; write a whole number above 0 and a "
			   "period, like 200/s, 30/min, 5/h or 1/5s",
			   text);

	uint64_t period_ns = period_ms * NS_PER_MS;
	if (count > period_ns)
		value_fail(value, "%s is over 1000000000/s; lower it, or remove the limit", text);
	limit->interval_ns = (period_ns + count - 1) / count;
	limit->burst = (uint32_t)MAX(1, (unsigned __int128)count * 1000 / period_ms);
}

void read_burst(const struct value *value, void *target)
{
	struct policy_limit *limit = target;

	limit->burst =
		value_number(value, 1, MIN(NS_PER_S, (MAX_BUCKET_NS - 1) / limit->interval_ns));
}

static const struct key limit_keys[] = {
	{"per", read_key, .required = "ip"},
	{"rate", read_rate, offsetof(struct limit_draft, limit), .required = "200/s"},
	{"burst", read_burst, .offset = offsetof(struct limit_draft, limit)},
	{"dry_run", read_boolean, .offset = offsetof(struct limit_draft, limit.dry_run)},
	{"scope", read_limit_scope, .offset = offsetof(struct limit_draft, limit)},
	{0},
};

static void read_limit(const struct value *value, void *scope)
{
	struct limit_draft draft = {.scope = scope};

	value_read_mapping(value, limit_keys, &draft);
	*POLICY_APPEND(value, limits, limit_count, draft.scope->limits) = draft.limit;
}

void read_limits(const struct value *value, struct limit_scope scope)
{
	value_each(value, read_limit, &scope);
}
