/*
 * The capped stream beside a mirror's key. One script makes each of Rushgate's writes and records
 * it, with the key's size before and after. A box applies the records instead of scanning; sizes
 * that do not add up show that someone else has written too, and then it scans after all.
 */
#pragma once

#include "controlplane/redis/connection.h"

/* The name extends the key's, so that Redis reports a write to both in one notice. */
#define STREAM_SUFFIX ":changes"

struct mirror;

struct stream_position {
	uint64_t ms, sequence;
};

struct stream {
	char *key;
	bool has_position;
	struct stream_position position; /* of the last record that was read */
	long long size;                  /* of the mirror's key, at that record */
	bool forbidden;                  /* on this connection */
	char problem[REDIS_PROBLEM_BYTES];
};

/* KEYS: the key and its stream. ARGV: the score of bans to purge, a command, its arguments. */
extern const char stream_write_script[];

/* Applies the new records, and has the key scanned unless they account for its size. */
void stream_follow(struct mirror *mirror);
/* Goes just before a scan's first page: the scan accounts for all that happened until then. */
void stream_catch_up(struct mirror *mirror);
