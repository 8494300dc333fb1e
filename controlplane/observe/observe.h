/* The control plane's part in `top`, the verdict log, `explain` and `capture`. */
#pragma once

#include "controlplane/server.h"

/* samples.c. Starts to collect the dataplane's samples. `log_descriptor` may be -1. */
struct samples *samples_start(struct controlplane *plane, int log_descriptor);
/* Takes over the log that a reload has opened, or -1. */
void samples_switch_log(struct samples *samples, int descriptor);
void samples_add_warnings(const struct samples *samples, json_t *warnings);

/* The handlers: samples.c, explain.c and capture.c. */
void report_busiest(struct client *client);
void report_explanation(struct client *client);
void report_frames(struct client *client);
