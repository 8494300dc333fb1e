/* The keys of a sale's rules, each a row of a key table in another file. See reader.h. */
#pragma once

#include "controlplane/config/values.h"

/* A route while it is read. Its item and its service's user have been. */
struct route_draft {
	struct policy_route route;
	const struct policy_service *service;
};

/* routes.c */
bool route_has_item(const struct policy *policy, const struct policy_route *route);
void route_require_item(const struct value *value, const struct policy_route *route);
/* Appends the value to `words`, spelled as the judge spells a request's item. */
void route_add_item(const struct value *value, enum item_format format, struct policy_range *words);

/* limits.c */
void require_user(const struct value *value, bool service_has_user);
bool is_source_name(enum source_kind kind, const char *name);
/* One of the named kinds. */
struct policy_source value_source(const struct value *value);

/* open.c, requirements.c and odds.c, into a struct route_draft. */
void read_open(const struct value *value, void *route_draft);
void read_requirements(const struct value *value, void *route_draft);
void read_lottery(const struct value *value, void *route_draft);
void read_stock_rule(const struct value *value, void *route_draft);
/* odds.c, into a struct service_draft whose limits and routes have been read. */
void read_ban(const struct value *value, void *service_draft);

/* zones.c: appends the clock changes of the zone that the value names. */
struct policy_range zone_compile(const struct value *value);

/* secrets.c */
void read_secret_file(const struct value *value, void *unused);
void require_secret(const struct value *value);
/* Which of a file's secrets seeds a lottery, and the reader of a lottery's own file. */
struct policy_text lottery_secret(const struct policy_secrets *secrets);
void read_lottery_secret(const struct value *value, void *secret);
void read_user(const struct value *value, void *service_draft);

/* tokens.c */
void read_token(const struct value *value, void *route_draft);
