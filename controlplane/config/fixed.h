/* The settings that only a restart can change: all but the sections that a reload takes. */
#pragma once

#include "controlplane/config/reader.h"

/* Fills the config's `fixed_settings` from a document that has been found valid. */
void fixed_settings_note(const struct value *root);

/* Writes the names of those that differ, with commas between. False if none does. */
bool fixed_settings_differ(const struct config *running, const struct config *next, char *names,
			   size_t capacity);
