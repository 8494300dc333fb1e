/* Everything that one dataplane owns: ports, tables and lcores. For the control thread alone. */
#pragma once

#include "admit/admit.h"
#include "port/links.h"
#include "symptoms.h"

#define BOX_WATCH_INTERVAL_MS 500

/* Starts zeroed. */
struct box {
	struct settings settings;
	struct policy *policy; /* NULL until configured */
	struct hash_key secret;
	struct driver *driver;
	struct lists *lists;
	struct judge *judge;
	struct terminators *terminators;
	struct pages *pages;
	struct crew *crew;
	struct observer *observer;
	struct reload *reload; /* the latest, or NULL */
	bool keeps_former_listeners;
	bool serving;
	int64_t watched_at_ms;
	struct links links;
	struct symptoms symptoms;
	struct warnings warnings;
};

/* Takes over `policy`. Logs one line and returns false on failure; so does box_serve. */
bool box_configure(struct box *box, const struct settings *settings, struct policy *policy);
bool box_serve(struct box *box);
/*
 * Takes over `policy`, and returns once it is in force on every lcore. On failure it changes
 * nothing, and says why.
 */
bool box_reload(struct box *box, struct policy *policy, char problem[MESSAGE_PROBLEM_BYTES]);
/* Finishes requests in flight and gives back the ports, however far the box got. */
void box_release(struct box *box);

/* The lists' edits, applied to the kernel's copies too. See admit/lists.h. */
void box_edit_prefix(struct box *box, enum list_id list, enum list_edit edit,
		     const struct prefix *prefix);
void box_clear_spare(struct box *box, enum list_id list);
/* Returns once no lcore reads the old list. */
void box_publish_spare(struct box *box, enum list_id list);

/*
 * Call it at least once an interval. It logs each problem that the operator can mend as it appears,
 * and ends the process if the ports must be opened anew.
 */
void box_watch(struct box *box);

void box_describe(struct box *box, struct dataplane_state *state);
void box_count(const struct box *box, struct counters *total);
