/* The keys of `redis`. For the URL and the passwords, see redis_url.c. */
#include <stdlib.h>

#include "controlplane/config/scope.h"
#include "controlplane/config/sections.h"

#define DEFAULT_PREFIX "rushgate:"
#define MAX_PREFIX_BYTES 240

static void read_prefix(const struct value *value, void *target)
{
	struct redis_config *redis = target;

	if (strlen(value_text(value)) > MAX_PREFIX_BYTES)
		value_fail(value, "it is too long; use at most %d bytes", MAX_PREFIX_BYTES);
	redis->prefix = value_allocated(value, strdup(value_text(value)));
}

static void read_template(const struct value *value, void *template)
{
	const char *problem = key_template_parse(template, value_text(value));

	if (problem)
		value_fail(value, "%s; write it like \"stock:{item}\", in quotes", problem);
}

static void read_set_template(const struct value *value, void *template)
{
	read_template(value, template);
	if (key_template_slot_mask(template))
		value_fail(value, "only stock_key takes a {slot}; remove it");
}

static void read_missing_stock(const struct value *value, void *target)
{
	struct redis_config *redis = target;

	redis->missing_is_sold_out = value_choice(value, CHOICES("admit", "sold_out"));
	if (redis->missing_is_sold_out && !redis->stock_key.count)
		value_fail(value, "every item would be sold out; add redis.stock_key");
}

static const struct key redis_keys[] = {
	{"url", read_redis_url, .required = "\"redis://127.0.0.1:6379/0\""},
	{"password_file", .read = read_redis_password_file},
	{"sentinel_password_file", .read = read_sentinel_password_file},
	{"prefix", .read = read_prefix},
	{"fleet_size", .read = read_fleet_size},
	{"stock_key", read_template, .offset = offsetof(struct redis_config, stock_key)},
	{"missing_stock", .read = read_missing_stock},
	{"reserved_key", read_set_template, .offset = offsetof(struct redis_config, reserved_key)},
	{"bought_key", read_set_template, .offset = offsetof(struct redis_config, bought_key)},
	{0},
};

void read_redis(const struct value *value, void *target)
{
	struct redis_config *redis = target;

	value_read_mapping(value, redis_keys, redis);
	if (!redis->prefix)
		redis->prefix = value_allocated(value, strdup(DEFAULT_PREFIX));
	if (!redis->reserved_key.count)
		key_template_compose(&redis->reserved_key, redis->prefix, "reserved:");
	if (!redis->bought_key.count)
		key_template_compose(&redis->bought_key, redis->prefix, "bought:");
}

void redis_config_release(struct redis_config *redis)
{
	free(redis->master_name);
	free(redis->user);
	free(redis->password);
	free(redis->sentinel_password);
	free(redis->prefix);
}
