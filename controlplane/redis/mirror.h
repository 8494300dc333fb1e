/*
 * One Redis key and the origin of a list that it fills. Scans and writes share a connection, so
 * their replies come in the order in which Redis ran them. Each mirror has one page in flight at
 * most, so a small key never waits for a large one's scan.
 */
#pragma once

#include <sys/queue.h>

#include "controlplane/lists/change.h"
#include "controlplane/redis/connection.h"

/* Within what an entry's pins can count. */
#define MIRROR_MAX_WRITES 60000

struct queued_write {
	STAILQ_ENTRY(queued_write) in_mirror;
	struct change change;
};

/* What a scan met besides plain entries. */
struct scan_notes {
	size_t members;
	size_t bad_members;
	char first_bad_member[80];
	/* Members that are not written the plain way, such as "198.18.0.7/32", each with a NUL. */
	struct evbuffer *odd_spellings;
};

struct mirror {
	char *key;
	struct list *list;
	enum origin origin;
	struct connection *connection;
	void (*progressed)(void *context); /* after a scan or a write has succeeded */
	void *context;

	bool tracked; /* Redis reports changes, so there is no need to poll */
	bool scanning;
	bool stale;  /* another scan must follow */
	bool loaded; /* since the connection opened */
	bool was_ever_loaded;
	int64_t last_page_ms;
	struct event *scan_timer;
	struct scan_notes notes;     /* of the last whole scan */
	struct scan_notes new_notes; /* of the one under way */
	char read_problem[REDIS_PROBLEM_BYTES];

	STAILQ_HEAD(, queued_write) writes;
	size_t write_count;
	bool writing;
	struct event *write_timer;
	char write_problem[REDIS_PROBLEM_BYTES];
};

/* The caller has set the fields up to `context`. */
void mirror_start(struct mirror *mirror, struct event_base *loop);
/* The key may have changed. */
void mirror_refresh(struct mirror *mirror);
void mirror_connection_lost(struct mirror *mirror);
/* Keeps the change safe from scans until Redis has it. */
void mirror_write(struct mirror *mirror, const struct change *change);

/* Words the last scan's bad members. False when there were none. */
bool mirror_describe_bad_members(const struct mirror *mirror, char text[REDIS_PROBLEM_BYTES]);
