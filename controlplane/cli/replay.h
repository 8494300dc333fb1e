/* `rushgate replay`. The engine runs in a program of its own: see common/replay.h. */
#pragma once

#include "common/replay.h"
#include "controlplane/cli/cli.h"
#include "controlplane/config/config.h"

/* replay.c. Returns the exit status. */
int replay_capture_file(const struct invocation *invocation);

/* For their values in commands.c. */
void check_captured_server(const char *text);
void check_start(const char *text);
void check_stock(const char *text); /* replay_state.c */

/*
 * replay_state.c. Writes the configuration's lists, and what the options say of the sale, as
 * changes. Sets `has_entries` by list. Returns NULL, or an error that the caller owns.
 */
json_t *replay_write_state(FILE *out, const struct invocation *invocation,
			   const struct config *config, bool has_entries[LIST_COUNT]);

/* replay_report.c. The answer of `stats`, with the replay's own under "replay". */
json_t *replay_describe(const struct config *config, const struct replay_order *order,
			const struct replay_outcome *outcome, const bool has_entries[LIST_COUNT]);
void replay_print(json_t *report);
