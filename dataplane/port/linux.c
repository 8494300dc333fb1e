#include "port/linux.h"

#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool linux_has_capabilities(uint64_t wanted)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct held[2] = {0};

	syscall(SYS_capget, &header, held);
	return (wanted & ~((uint64_t)held[1].effective << 32 | held[0].effective)) == 0;
}

bool linux_ask(const char *interface, unsigned long question, struct ifreq *request)
{
	if (snprintf(request->ifr_name, IF_NAMESIZE, "%s", interface) >= IF_NAMESIZE)
		return false;

	int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool answered = ioctl(probe, question, request) == 0;
	close(probe);
	return answered;
}

bool linux_ask_ethtool(const char *interface, void *command)
{
	return linux_ask(interface, SIOCETHTOOL, &(struct ifreq){.ifr_data = command});
}

int linux_accept_multicast(const char *interface)
{
	struct packet_mreq membership = {
		.mr_ifindex = (int)if_nametoindex(interface),
		.mr_type = PACKET_MR_ALLMULTI,
	};
	/* Protocol 0 receives nothing. */
	int holder = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

	if (holder >= 0 && setsockopt(holder, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership,
				      sizeof(membership)) != 0) {
		close(holder);
		return -1;
	}
	return holder;
}
