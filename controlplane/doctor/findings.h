/* Runs checks in a child process, and turns its log lines into findings. See common/checkup.h. */
#pragma once

#include <jansson.h>

struct examination {
	const char *subject;       /* until the child names one */
	const char *before_remedy; /* in its lines */
	void (*run)(const void *context);
	const void *context;
};

/* Appends objects with `subject`, `level` (ok, warning or problem), `text` and perhaps `remedy`. */
void findings_gather(json_t *findings, const struct examination *examination);
void findings_add(json_t *findings, const char *subject, const char *level, const char *line,
		  const char *before_remedy);
