/* Bounds and signals, for the commands that go on for a while. */
#include <signal.h>

#include "controlplane/cli/observing.h"
#include "controlplane/config/syntax.h"

/* 0 if the text is no amount. */
static uint64_t parse_amount(const char *text)
{
	size_t digits = strspn(text, "0123456789");
	const char *units = "kMG", *unit = text[digits] ? strchr(units, text[digits]) : NULL;
	uint64_t amount;

	if (text[digits + (unit != NULL)] || !number_parse((struct span){text, digits}, &amount))
		return 0;
	for (; unit && units <= unit; units++)
		if (__builtin_mul_overflow(amount, 1000, &amount))
			return 0;
	return amount;
}

void check_amount(const char *text)
{
	if (!parse_amount(text))
		MISUSE("\"%s\" is not an amount above 0; write it like 500, 20k or 100M", text);
}

uint64_t amount_option(const struct invocation *invocation, const char *name, uint64_t preset)
{
	const char *text = invocation_option(invocation, name);

	return text ? parse_amount(text) : preset;
}

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};

/* Blocked and not caught, since a handler would cut short a wait for the gateway's answer. */
void catch_interruptions(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LENGTH(interruptions); i++)
		sigaddset(&signals, interruptions[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
}

bool was_interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_LENGTH(interruptions); i++)
		if (sigismember(&pending, interruptions[i]))
			return true;
	return false;
}
