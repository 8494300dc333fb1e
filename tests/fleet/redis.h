/* Runs the real script of a round, in the Lua that Redis embeds, on virtual time. */
#pragma once

#include <lua.h>

#include "controlplane/fleet/round.h"

/* An empty Redis, for lua_close to end. */
lua_State *redis_boot(void);
/* The caller frees the answer. */
char *redis_evaluate(lua_State *redis, const struct round_command *command, int64_t unix_ms);

/* A failover goes back to the data of the last replication. */
void redis_replicate(lua_State *redis);
void redis_fail_over(lua_State *redis);
