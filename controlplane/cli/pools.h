/* The command line's side of `drain` and `shed`, and what `status` and `stats` print of pools. */
#pragma once

#include "controlplane/cli/cli.h"

void check_server(const char *text);
void check_route(const char *text);
void check_share(const char *text);
int shed_route(const struct invocation *invocation);

void print_pool_status(json_t *status);
void print_pool_caps(json_t *stats);
