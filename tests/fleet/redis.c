#include "fleet/redis.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>

#include "unit/unit.h"

static void expect_success(lua_State *redis, int error)
{
	if (error)
		fail_msg("%s", lua_tostring(redis, -1));
}

lua_State *redis_boot(void)
{
	lua_State *redis = luaL_newstate();

	luaL_openlibs(redis);
	expect_success(redis, luaL_dofile(redis, COMMANDS));
	return redis;
}

static void set_list(lua_State *redis, const char *name, const struct span *words, size_t count)
{
	lua_newtable(redis);
	for (size_t i = 0; i < count; i++) {
		lua_pushlstring(redis, words[i].data, words[i].length);
		lua_rawseti(redis, -2, (int)i + 1);
	}
	lua_setglobal(redis, name);
}

char *redis_evaluate(lua_State *redis, const struct round_command *command, int64_t unix_ms)
{
	struct span script = command->words[1];
	size_t key_count = strtoul(command->words[2].data, NULL, 10);
	size_t first_argument = ROUND_FIRST_KEY + key_count;

	/* Compiled once, it stays at the bottom of the stack. */
	if (lua_gettop(redis) == 0)
		expect_success(redis, luaL_loadbuffer(redis, script.data, script.length, "round"));
	set_list(redis, "KEYS", command->words + ROUND_FIRST_KEY, key_count);
	set_list(redis, "ARGV", command->words + first_argument, command->count - first_argument);
	lua_pushnumber(redis, (double)unix_ms * 1000);
	lua_setglobal(redis, "NOW_US");
	lua_pushvalue(redis, 1);
	expect_success(redis, lua_pcall(redis, 0, 1, 0));

	char *answer = strdup(lua_tostring(redis, -1));
	lua_pop(redis, 1);
	return answer;
}

void redis_replicate(lua_State *redis)
{
	expect_success(redis, luaL_dostring(redis, "replicate()"));
}

void redis_fail_over(lua_State *redis)
{
	expect_success(redis, luaL_dostring(redis, "fail_over()"));
}
