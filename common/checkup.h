/*
 * How `rushgate doctor` hears of a box. Checks run in child processes and speak in log lines, so
 * that those of a real start serve as they are: an error stops the gateway, and a warning hampers
 * it.
 */
#pragma once

#include "common/log.h"
#include "common/settings.h"

#define CHECKUP_ARGUMENT "--inspect"
#define CHECKUP_SUBJECT "checking: "
#define CHECKUP_PASS "ok: "

#define checkup_begin(subject) log_line(CHECKUP_SUBJECT, "%s", subject)
#define checkup_pass(...) log_line(CHECKUP_PASS, __VA_ARGS__)

/* The dataplane's standard input is a file of this, and then the policy. */
struct checkup_question {
	struct settings settings;
	bool is_running; /* this very gateway: what it holds is not missing */
};
