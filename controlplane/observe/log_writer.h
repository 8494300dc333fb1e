/* Runs a verdict log on a thread of its own, so that a slow disk never holds up a flag. */
#pragma once

#include "common/observing.h"

#define LOG_WRITER_MOST_WAITING (4 * SAMPLES_PER_MESSAGE)

struct log_writer *log_writer_create(void);
/* Waits until all is written, and closes the file. */
void log_writer_destroy(struct log_writer *writer);

/* Takes over the file, or -1 for no log. Samples that still wait go to the new one. */
void log_writer_switch(struct log_writer *writer, int descriptor, uint32_t lines_per_second);
/* Copies the samples, or drops them if too many wait. */
void log_writer_add(struct log_writer *writer, const struct sample *samples, size_t count);
/* Why lines are being lost, or NULL. */
const char *log_writer_trouble(struct log_writer *writer);
