/* The keys of a service that say what its listeners speak. Each reads into a struct service_draft.
 */
#pragma once

#include "controlplane/config/sections.h"

/* After `listen`, whose addresses it takes. */
void read_tls(const struct value *value, void *draft);
/* After `tls`. */
void read_plain_listeners(const struct value *value, void *draft);
/* After every key that it rules out. */
void read_mode(const struct value *value, void *draft);
/* After `mode`. */
void read_proxy_protocol(const struct value *value, void *draft);

/* certificates.c, into a struct policy_range. */
void read_certificate(const struct value *value, void *range);
