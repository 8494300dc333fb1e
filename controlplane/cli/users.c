/* `block --user` and `unblock --user`. */
#include "controlplane/cli/cli.h"

void check_user(const char *text)
{
	if (!*text || strlen(text) > POLICY_MAX_ITEM_BYTES)
		MISUSE("a user has 1 to %d bytes", POLICY_MAX_ITEM_BYTES);
}

int ask_about_user(const struct invocation *invocation)
{
	struct invocation with_operand = *invocation;

	with_operand.operand = invocation_option(invocation, "user");
	return ask_gateway(&with_operand);
}
