/* What the supervisor and the control plane say to each other in a reload, one byte at a time. */
#pragma once

#include <stdbool.h>

enum reload_word {
	WORD_HANGUP = 1, /* supervisor: SIGHUP came */
	WORD_READ,       /* control plane: read the files */
	WORD_PACKED,  /* supervisor: the parcel is ready; brings its verdict log, if it has one */
	WORD_ADOPTED, /* control plane: it is in force, so give it to my successors */
	WORD_DISCARDED,
};

/* `descriptor` is -1, or a file of which the hearer gets a copy. */
void word_say(int socket, enum reload_word word, int descriptor);
/* False if none waits. `descriptor` gets -1, or a file to close. */
bool word_hear(int socket, enum reload_word *word, int *descriptor);
