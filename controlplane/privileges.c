#include "controlplane/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/log.h"

static bool become(const struct identity *identity)
{
	return geteuid() == identity->user ||
	       (initgroups(identity->user_name, identity->user_group) == 0 &&
		setgid(identity->user_group) == 0 && setuid(identity->user) == 0);
}

/* setuid keeps those that `run` was given without being root. */
static bool shed_capabilities(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capset, &header, none) == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

bool privileges_drop(const struct identity *identity)
{
	if (!identity->has_user || (become(identity) && shed_capabilities()))
		return true;
	log_error("cannot run the control plane as %s: %m; start as root, or remove control.user",
		  identity->user_name);
	return false;
}
