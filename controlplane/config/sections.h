/* The parts of the configuration, each a row of a key table in another file. */
#pragma once

#include "controlplane/config/pools.h"
#include "controlplane/config/values.h"

/* machine.c, into a struct settings. */
void settings_set_defaults(struct settings *settings);
extern const struct key dataplane_keys[];
void read_ports(const struct value *value, void *settings);

/* redis_section.c and redis_url.c, into a struct redis_config. */
void read_redis(const struct value *value, void *target);
void read_redis_url(const struct value *value, void *target);
/* After the URL. */
void read_redis_password_file(const struct value *value, void *target);
void read_sentinel_password_file(const struct value *value, void *target);

/* address_lists.c, into a struct prefix_array. */
void read_list_entries(const struct value *value, void *array);
void read_list_files(const struct value *value, void *array);

/* services.c, into the policy. */
void read_services(const struct value *value, void *unused);
void read_listeners(const struct value *value, void *unused);

/* A service while it is read. */
struct service_draft {
	struct policy_service service;
	uint16_t pool;
	bool has_item; /* on any route */
};

/* routes.c */
void read_routes(const struct value *value, void *service_draft);
void add_unmatched_route(const struct value *value, struct service_draft *draft);

/* path_pattern.c */
#define ITEM_CAPTURE "{item}"
void read_path_pattern(const struct value *value, void *text);
/* Whether every path that matches `narrow` is sure to match `wide`. */
bool path_pattern_covers(struct span wide, struct span narrow);

/* limits.c */
struct limit_scope {
	struct policy_range *limits;
	bool has_user;
	bool has_item;
};

void read_limits(const struct value *value, struct limit_scope scope);
/* Into a struct policy_limit, in this order. */
void read_rate(const struct value *value, void *target);
void read_burst(const struct value *value, void *target);
/* Named sources, into a struct policy_range. */
void read_sources(const struct value *value, void *range);

/* identity.c, into a struct identity. */
void read_control_user(const struct value *value, void *field);
void read_control_group(const struct value *value, void *field);

/* replies.c, into the policy. */
void replies_set_defaults(const struct value *root);
void read_responses(const struct value *value, void *unused);
