/* What the stories of reloads share. */
#pragma once

#include "unit/engine/story.h"

/* Takes designated initializers of struct box_options, as BEGIN does. */
#define RELOAD(...) box_reload(scene.box, in_this_telling(&(struct box_options){__VA_ARGS__}))
#define BEGIN_RELOAD(...) \
	box_begin_reload(scene.box, in_this_telling(&(struct box_options){__VA_ARGS__}))

/* Moves the index of every usual route, limit, pool and server. */
#define SHUFFLED                                                                       \
	.first_routes = "{name: new, path: /new, limits: [{per: route, rate: 1/h}]},", \
	.first_pools = "{name: new, servers: ['198.18.0.77:8080']},"

static inline const struct box_options *in_this_telling(struct box_options *options)
{
	if (!options->servers && telling->is_ipv6)
		options->servers = "'[" SERVER_IPV6 "]:8080'";
	return options;
}
