/* `control.user` and `control.group`: a name, or the number of one that exists. */
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "controlplane/config/sections.h"

static bool is_number(const char *text)
{
	return *text && strlen(text) < 10 && strspn(text, "0123456789") == strlen(text);
}

void read_control_user(const struct value *value, void *field)
{
	if (value->reader->is_for_replay)
		return;

	const char *name = value_text(value);
	const struct passwd *user =
		is_number(name) ? getpwuid(strtoul(name, NULL, 10)) : getpwnam(name);
	struct identity *identity = field;

	if (!user)
		value_fail(value,
			   "this machine has no user \"%.80s\"; add one with `useradd --system`",
			   name);
	identity->has_user = true;
	identity->user = user->pw_uid;
	identity->user_group = user->pw_gid;
	snprintf(identity->user_name, sizeof(identity->user_name), "%s", user->pw_name);
}

void read_control_group(const struct value *value, void *field)
{
	if (value->reader->is_for_replay)
		return;

	const char *name = value_text(value);
	const struct group *group =
		is_number(name) ? getgrgid(strtoul(name, NULL, 10)) : getgrnam(name);
	struct identity *identity = field;

	if (!group)
		value_fail(value,
			   "this machine has no group \"%.80s\"; add one with `groupadd --system`",
			   name);
	identity->has_socket_group = true;
	identity->socket_group = group->gr_gid;
}
