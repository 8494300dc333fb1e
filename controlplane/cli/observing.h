/* The commands that show what the gateway does: explain, top and capture. */
#pragma once

#include "controlplane/cli/cli.h"

/* These return the exit status. */
int explain_request(const struct invocation *invocation);
int show_top(const struct invocation *invocation);
int capture_frames(const struct invocation *invocation);

/* For their values in commands.c. */
void check_url(const char *text);
void check_client(const char *text);
void check_moment(const char *text);
void check_method(const char *text);
void check_header(const char *text);
void check_cookies(const char *text);
void check_body(const char *text);
void check_service(const char *text);
void check_amount(const char *text);

/* repeat.c, for the two that go on until a bound or a signal. */
uint64_t amount_option(const struct invocation *invocation, const char *name, uint64_t preset);
/* From now on SIGINT, SIGTERM and SIGHUP only set what was_interrupted returns. */
void catch_interruptions(void);
bool was_interrupted(void);

/* top_view.c. A view is what `top --json` prints. */
json_t *top_view(json_t *earlier_stats, json_t *stats, double seconds);
/* top_screen.c. `rows` is the height to fit, or 0 for any. */
void top_print(FILE *out, json_t *view, unsigned rows);
