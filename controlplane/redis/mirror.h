/*
 * One Redis key and the origin of a list that it fills. Scans and writes share a connection, so
 * their replies come in the order in which Redis ran them. Each mirror has one page in flight at
 * most, so a small key never waits for a large one's scan.
 */
#pragma once

#include <sys/queue.h>

#include "controlplane/lists/change.h"
#include "controlplane/redis/stream.h"

/* Within what an entry's pins can count. */
#define MIRROR_MAX_WRITES 60000
#define SCORE_TEXT_BYTES 32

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

/* The writing back of entries that Redis has lost. Meanwhile scans remove nothing. */
struct restore {
	bool due;
	bool forbidden;
	uint32_t slot, next_slot; /* of the list, around the page in flight */
	struct event *timer;
	char problem[REDIS_PROBLEM_BYTES];
};

struct mirror {
	char *key;
	struct list *list;
	enum origin origin;
	void (*progressed)(void *context); /* after a scan or a write has succeeded */
	void *context;

	struct connection *connection; /* its station's */
	struct stream stream;
	struct restore restore;

	bool open;    /* what Redis holds may be believed */
	bool tracked; /* Redis reports changes, so there is no need to poll */
	bool scanning;
	bool stale;  /* another scan must follow */
	bool loaded; /* since the connection opened */
	bool was_ever_loaded;
	bool first_page;
	bool removes; /* the scan under way, what it has not found */
	int64_t last_page_ms;
	struct event *scan_timer;
	struct event *sweep_timer;
	uint32_t sweep_slot;
	struct scan_notes notes;     /* of the last whole scan */
	struct scan_notes new_notes; /* of the one under way */
	char read_problem[REDIS_PROBLEM_BYTES];

	STAILQ_HEAD(, queued_write) writes;
	size_t write_count;
	bool writing;
	struct event *write_timer;
	char write_problem[REDIS_PROBLEM_BYTES];
};

static inline const char *mirror_size_command(const struct mirror *mirror)
{
	return mirror->origin == ORIGIN_BAN ? "ZCARD" : "SCARD";
}

/* mirror.c. The caller has set the fields up to `context`, and the stream's key. */
void mirror_start(struct mirror *mirror, struct event_base *loop);
/* Reading starts with this, on each connection. */
void mirror_open(struct mirror *mirror);
/* The key may have changed. */
void mirror_refresh(struct mirror *mirror);
void mirror_connection_lost(struct mirror *mirror);

/* Redis has gained or lost a member. Both return false for a bad one. */
bool mirror_give_member(struct mirror *mirror, struct span member, const char *score);
bool mirror_take_member(struct mirror *mirror, struct span member);
/* How a key of the list is spelled in Redis. */
struct span mirror_member_of(const struct mirror *mirror, struct span key,
			     char text[ADDRESS_TEXT_BYTES]);
struct span score_text(int64_t unix_ms, char text[SCORE_TEXT_BYTES]);

void mirror_note_problem(const struct mirror *mirror, char problem[REDIS_PROBLEM_BYTES],
			 const char *action, const redisReply *reply);
/* Words the last scan's bad members. False when there were none. */
bool mirror_describe_bad_members(const struct mirror *mirror, char text[REDIS_PROBLEM_BYTES]);

/* writes.c */
void writes_init(struct mirror *mirror, struct event_base *loop);
/* Keeps the change safe from scans until Redis has it. */
void writes_add(struct mirror *mirror, const struct change *change);
void writes_resume(struct mirror *mirror);

/* restore.c */
void restore_init(struct mirror *mirror, struct event_base *loop);
void restore_begin(struct mirror *mirror);
void restore_end(struct mirror *mirror);
