/* The keys that shape what Rushgate answers itself, each a row of a key table in another file. */
#pragma once

#include "controlplane/config/values.h"

/* replies.c, into a struct route_answers. */
void read_route_responses(const struct value *value, void *answers);
void read_route_redirect(const struct value *value, void *target);
/* Once all services have been read. */
void warn_of_dead_end_redirects(const struct value *services);

/* cache.c, into a struct policy_route whose methods and token have been read. */
void read_route_cache(const struct value *value, void *target);

/* cors.c, into a struct policy_service whose routes have been read. */
void read_cors(const struct value *value, void *target);
/* For a reply that all services share, once they have been read. */
void cors_check_general_reply(const struct value *value, const struct policy_reply *reply);
