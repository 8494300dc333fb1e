/* Answers the messages of common/observing.h. For the control thread alone. */
#pragma once

#include "engine/engine.h"

struct box;
struct observer;

/* Puts the lcores' rings in `engine`, so destroy it after them. NULL when memory is short. */
struct observer *observer_create(struct engine_settings *engine);
void observer_destroy(struct observer *observer);

/* The answer lasts until the next call. Its data is NULL if the question is a bad one. */
struct span observer_answer(struct box *box, enum message_type question, struct span body);

/* Ends a capture that nobody reads any more. */
void observer_expire(struct box *box);
