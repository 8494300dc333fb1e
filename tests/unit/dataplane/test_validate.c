#include "controlplane/config/config.h"
#include "unit/unit.h"
#include "validate.h"

static const char yaml[] =
	"ports: [{driver: dpdk, device: net_null0, addresses: [198.18.0.1/24]}]\n"
	"pools: [{name: shop, servers: ['198.18.0.10:8080']}]\n"
	"services:\n"
	"  - name: shop\n"
	"    listen: ['198.18.0.1:80']\n"
	"    pool: shop\n"
	"    user: cookie:uid\n"
	"    trusted_proxies: [198.19.0.0/24]\n"
	"    routes:\n"
	"      - {name: buy, path: /buy, methods: [POST], item: 'query:sku',\n"
	"         limits: [{per: user, rate: 1/s}]}\n";

static bool is_valid(const struct config *config)
{
	return validate_settings(&config->settings) &&
	       validate_policy(config->policy, policy_bytes(config->policy));
}

static struct config *valid_config(void)
{
	struct config_error error;
	struct config *config = config_parse(yaml, &error);

	assert_non_null(config);
	assert_true(is_valid(config));
	return config;
}

#define ASSERT_REFUSED(field, value)                    \
	do {                                            \
		struct config *config = valid_config(); \
		config->field = (value);                \
		assert_false(is_valid(config));         \
		config_free(config);                    \
	} while (0)

static void settings_past_their_bounds_are_refused(void **state)
{
	(void)state;
	ASSERT_REFUSED(settings.lcore_count, 0);
	ASSERT_REFUSED(settings.lcore_count, SETTINGS_MAX_LCORES + 1);
	ASSERT_REFUSED(settings.port_count, SETTINGS_MAX_PORTS + 1);
	ASSERT_REFUSED(settings.ports[0].address_count, SETTINGS_MAX_PORT_ADDRESSES + 1);
	ASSERT_REFUSED(settings.ports[0].gateway_count, SETTINGS_MAX_GATEWAYS + 1);
	ASSERT_REFUSED(settings.ports[0].addresses[0].length, 129);
	ASSERT_REFUSED(settings.ports[0].mtu, 1501);
	ASSERT_REFUSED(settings.tables.buckets, 0);
}

static void a_device_without_its_end_is_refused(void **state)
{
	struct config *config = valid_config();

	(void)state;
	memset(config->settings.ports[0].device, 'x', SETTINGS_DEVICE_BYTES);
	assert_false(is_valid(config));
	config_free(config);
}

static void an_index_one_past_its_array_is_refused(void **state)
{
	(void)state;
	ASSERT_REFUSED(policy->word_count, POLICY_MAX_WORDS + 1);
	ASSERT_REFUSED(policy->listeners[0].service, config->policy->service_count);
	ASSERT_REFUSED(policy->services[0].routes.count, config->policy->route_count + 1);
	ASSERT_REFUSED(policy->services[0].trusted_proxies.first, config->policy->proxy_count);
	ASSERT_REFUSED(policy->services[0].user_sources.first, config->policy->source_count);
	ASSERT_REFUSED(policy->routes[0].pool, config->policy->pool_count);
	ASSERT_REFUSED(policy->routes[0].methods.first, config->policy->word_count);
	ASSERT_REFUSED(policy->routes[0].limits.first, config->policy->limit_count);
	ASSERT_REFUSED(policy->limits[0].key.first, config->policy->source_count);
	ASSERT_REFUSED(policy->pools[0].servers.first, config->policy->server_count);
	ASSERT_REFUSED(policy->sources[0].kind, SOURCE_KIND_COUNT);
}

static void text_outside_the_policy_is_refused(void **state)
{
	(void)state;
	ASSERT_REFUSED(policy->routes[0].path.offset, config->policy->text_length);
	ASSERT_REFUSED(policy->words[0].offset, UINT32_MAX);
	ASSERT_REFUSED(policy->replies[REPLY_SOLD_OUT].body.length,
		       config->policy->text_length + 1);
	ASSERT_REFUSED(policy->short_replies[REPLY_INVALID].head.offset,
		       config->policy->text_length);
}

static void what_the_engine_relies_on_is_required(void **state)
{
	(void)state;
	ASSERT_REFUSED(policy->services[0].routes.count, 0);
	ASSERT_REFUSED(policy->pools[0].servers.count, 0);
	ASSERT_REFUSED(policy->limits[0].interval_ns, 0);
	ASSERT_REFUSED(policy->limits[0].interval_ns, UINT64_C(1) << 62);
	ASSERT_REFUSED(policy->sources[config->policy->routes[0].item_sources.first].kind,
		       SOURCE_ITEM);
	ASSERT_REFUSED(policy->sizes.head_bytes, POLICY_MAX_HEAD_BYTES + 1);
}

static void a_policy_cut_short_is_refused(void **state)
{
	struct config *config = valid_config();

	(void)state;
	assert_false(validate_policy(config->policy, policy_bytes(config->policy) - 1));
	config_free(config);
}

static void a_list_entry_has_no_host_bits(void **state)
{
	struct prefix prefix;

	(void)state;
	assert_true(prefix_parse(SPAN("198.18.0.128/25"), &prefix));
	assert_true(validate_list_prefix(&prefix));
	prefix.length--;
	assert_false(validate_list_prefix(&prefix));
	prefix.length = PREFIX_HOST_LENGTH + 1;
	assert_false(validate_list_prefix(&prefix));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(settings_past_their_bounds_are_refused),
		cmocka_unit_test(a_device_without_its_end_is_refused),
		cmocka_unit_test(an_index_one_past_its_array_is_refused),
		cmocka_unit_test(text_outside_the_policy_is_refused),
		cmocka_unit_test(what_the_engine_relies_on_is_required),
		cmocka_unit_test(a_policy_cut_short_is_refused),
		cmocka_unit_test(a_list_entry_has_no_host_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
