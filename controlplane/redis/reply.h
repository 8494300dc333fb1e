/* Questions about a reply from Redis. */
#pragma once

#include <hiredis/hiredis.h>
#include <string.h>

#include "common/basics.h"

/* `code` is the error's first word, such as "NOPERM". */
static inline bool reply_is_error(const redisReply *reply, const char *code)
{
	return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

/* Why it is not the reply that was hoped for. */
static inline const char *reply_cause(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_ERROR ? reply->str : "an unexpected reply";
}

/* In an array of names and values, the named value. NULL unless it is there, and a string. */
static inline const redisReply *reply_field(const redisReply *pairs, const char *name)
{
	for (size_t i = 0; pairs->type == REDIS_REPLY_ARRAY && i + 1 < pairs->elements; i += 2)
		if (pairs->element[i]->type == REDIS_REPLY_STRING &&
		    pairs->element[i + 1]->type == REDIS_REPLY_STRING &&
		    strcmp(pairs->element[i]->str, name) == 0)
			return pairs->element[i + 1];
	return NULL;
}
