/*
 * `leave` and `join`. A box that has left fails /healthz and serves on. An empty file in
 * `control.state_dir` records it, so that no restart ends a maintenance.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define LEFT_TROUBLE "this box has left the fleet; `rushgate join` brings it back"

struct client;

struct leaving {
	int state_directory;
	bool has_left;
};

void leaving_restore(struct leaving *leaving, int state_directory);
void leaving_add_warnings(const struct leaving *leaving, json_t *warnings);

/* Answers REQUEST_LEAVE and REQUEST_JOIN. */
void leave_or_join(struct client *client);
