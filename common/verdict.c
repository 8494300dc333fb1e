#include "common/verdict.h"

const char *const verdict_names[VERDICT_COUNT] = {
#define X(id, name) name,
	VERDICTS(X)
#undef X
};

const struct reply_description reply_descriptions[REPLY_COUNT] = {
#define X(id, name, status, verdict) {name, status, VERDICT_##verdict},
	REPLIES(X)
#undef X
};
