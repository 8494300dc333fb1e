/* The pools of one policy, on virtual time. The first is "shop", and the second "hot". */
#pragma once

#include "controlplane/config/config.h"
#include "pool/balance.h"
#include "pool/places.h"
#include "pool/servers.h"
#include "unit/unit.h"

#define SHOP 0
#define HOT 1

#define A "'198.18.0.10:80'"
#define B "'198.18.0.11:80'"
#define C "'198.18.0.12:80'"
#define D "'198.18.0.13:80'"
#define WEIGHT(server, weight) "{address: " server ", weight: " #weight "}"

struct fixture {
	struct config *config;
	struct pools *pools;
	struct balancer balancer;
	uint64_t now_ns;
};

extern struct fixture fixture;

/* `shop_keys` and `routes` are YAML. Each start has another secret. */
struct config *parse(const char *shop_keys, const char *routes, struct config_error *error);
void start(const char *shop_keys, const char *routes);
void reload(const char *shop_keys, const char *routes);
int finish(void **state);
#define TEST(name) cmocka_unit_test_teardown(name, finish)

struct balance_choice choose(uint64_t key);
/* Drains those of the shop's servers whose bits are set, and no others. */
void drain(unsigned servers);
void note(uint16_t server, bool failed, unsigned times);
const char *state_of(uint16_t server);
