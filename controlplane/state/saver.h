/*
 * Keeps one list's file equal to the list. The event loop copies the list a slice at a time, and a
 * thread writes the copy, so neither a long list nor a slow disk holds anything else up.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "controlplane/redis/sync.h"
#include "controlplane/state/directory.h"

#define SAVER_PROBLEM_BYTES 512

enum saver_phase {
	SAVER_RESTING,
	SAVER_COPYING,
	SAVER_WRITING, /* the thread owns `image`, `error` and `must_keep_file` */
};

struct saver {
	struct list *list;
	struct redis_sync *redis; /* or NULL */
	int directory;
	const char *directory_path;

	char name[32];
	enum saver_phase phase;
	struct event *timer;
	int64_t rests_until_ms;
	uint64_t wanted_revision; /* by somebody who waits */
	uint64_t copied_revision;
	uint64_t saved_revision;
	uint32_t slot;

	struct state_image image;
	pthread_t thread;
	atomic_bool is_written;
	int error;
	bool must_keep_file; /* it could not be read, and may be worth more than what we have */

	char damage[SAVER_PROBLEM_BYTES];  /* found at the start */
	char problem[SAVER_PROBLEM_BYTES]; /* why saving fails */
};

/*
 * The caller has set the fields up to `directory_path`. Puts the file's entries on the list, and
 * queues for Redis those that it lacks. Returns whether there was a file to use.
 */
bool saver_start(struct saver *saver, struct event_base *loop);
/* Saves without the usual rest until it has this revision, unless saving fails. */
void saver_hurry(struct saver *saver, uint64_t revision);
/* Blocks until the list is saved, or that has failed. */
void saver_finish(struct saver *saver);
