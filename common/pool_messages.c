#include "common/pool_messages.h"

#include "common/hash.h"

uint64_t stable_hash(uint64_t seed, struct span text)
{
	/* Changing this would move every hashed key to another server at an upgrade. */
	static const struct hash_key no_secret = {.kind = HASH_SIPHASH};

	return hash_bytes(&no_secret, seed, text.data, text.length);
}

uint64_t route_identity(struct span service_name, struct span route_name)
{
	return stable_hash(stable_hash(0, service_name), route_name);
}

uint64_t policy_route_identity(const struct policy *policy, const struct policy_service *service,
			       uint16_t route)
{
	return route_identity(policy_span(policy, service->name),
			      policy_span(policy, policy->routes[route].name));
}

const char *server_state_name(uint8_t bars)
{
#define X(id, name) name,
	static const char *const names[BAR_COUNT + 1] = {SERVER_BARS(X) "up"};
#undef X

	return names[__builtin_ctz(bars | 1u << BAR_COUNT)];
}
