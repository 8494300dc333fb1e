#include "controlplane/fleet/leaving.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/log.h"
#include "controlplane/server.h"
#include "controlplane/text.h"

#define LEFT_FILE "left" STATE_SUFFIX

void leaving_restore(struct leaving *leaving, int state_directory)
{
	leaving->state_directory = state_directory;
	leaving->has_left = faccessat(state_directory, LEFT_FILE, F_OK, 0) == 0;
	if (leaving->has_left)
		log_warning(LEFT_TROUBLE);
}

void leaving_add_warnings(const struct leaving *leaving, json_t *warnings)
{
	if (leaving->has_left)
		json_array_append_new(warnings, json_string(LEFT_TROUBLE));
}

/* Returns 0 or an errno. */
static int record(const struct leaving *leaving)
{
	if (leaving->has_left)
		return state_file_replace(leaving->state_directory, LEFT_FILE,
					  &(struct state_image){0});
	if (unlinkat(leaving->state_directory, LEFT_FILE, 0) != 0)
		return errno == ENOENT ? 0 : errno;
	return fsync(leaving->state_directory) == 0 ? 0 : errno;
}

void leave_or_join(struct client *client)
{
	const struct config *config = client->plane->config;
	struct leaving *leaving = &client->plane->leaving;
	bool leaves = client->request.kind == REQUEST_LEAVE;
	bool changed = leaving->has_left != leaves;
	const char *message = leaves ? "left: /healthz fails, and traffic that arrives is served"
				     : "joined: /healthz follows the dataplane";
	json_t *notes = json_array();

	leaving->has_left = leaves;
	if (changed)
		log_info("%s", message);

	int error = record(leaving);
	if (error)
		json_array_append_new(
			notes, text_json_format("a restart would undo it: cannot write in %s: %s",
						config->state_dir, strerror(error)));
	if (!config->metrics.port)
		json_array_append_new(notes,
				      json_string("this box has no /healthz; set control.metrics"));
	client_answer(client,
		      json_pack("{ss sb sb so}", "message", message, "left", leaves, "changed",
				changed, "notes", notes),
		      NULL);
}
