/* Questions about a reply from Redis. */
#pragma once

#include <hiredis/hiredis.h>
#include <string.h>

#include "common/span.h"

/* `code` is the error's first word, such as "NOPERM". */
static inline bool reply_is_error(const redisReply *reply, const char *code)
{
	return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

/* An error that says nothing about the data or our rights, such as LOADING or BUSY. */
static inline bool reply_is_passing_error(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_ERROR && !reply_is_error(reply, "NOPERM") &&
	       !reply_is_error(reply, "WRONGTYPE") && !reply_is_error(reply, "ERR unknown");
}

/* Empty unless it is a string. */
static inline struct span reply_span(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_STRING ? (struct span){reply->str, reply->len} : SPAN("");
}

static inline bool reply_is_texts(const redisReply *reply)
{
	for (size_t i = 0; i < reply->elements; i++)
		if (reply->element[i]->type != REDIS_REPLY_STRING)
			return false;
	return reply->type == REDIS_REPLY_ARRAY;
}

/* A cursor, and an array of texts. */
static inline bool reply_is_scan_page(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_ARRAY && reply->elements == 2 &&
	       reply->element[0]->type == REDIS_REPLY_STRING && reply_is_texts(reply->element[1]);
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
