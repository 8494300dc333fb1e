#include "xdp/survey.h"

#include <glob.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#define REPLY_BYTES 8192 /* the kernel cuts a dump to fit */

static struct address address_at(int family, const void *bytes)
{
	struct address address = address_from_ipv4(0);

	if (family == AF_INET)
		memcpy(&address.words[3], bytes, sizeof(address.words[3]));
	else
		memcpy(&address, bytes, sizeof(address));
	return address;
}

const struct ifaddrs *survey_holder(const struct ifaddrs *addresses, const struct address *wanted)
{
	for (const struct ifaddrs *each = addresses; each; each = each->ifa_next) {
		const void *held = each->ifa_addr;
		int family = held ? each->ifa_addr->sa_family : AF_UNSPEC;
		struct address address;

		if (family == AF_INET)
			address = address_at(family, &((const struct sockaddr_in *)held)->sin_addr);
		else if (family == AF_INET6)
			address =
				address_at(family, &((const struct sockaddr_in6 *)held)->sin6_addr);
		else
			continue;
		if (address_equal(&address, wanted))
			return each;
	}
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): Linux stacks at most eight devices. */
bool survey_rests_on(const char *upper, const char *device)
{
	/* An address's label, like eth0:1, begins with its interface. */
	int length = (int)strcspn(upper, ":");
	bool rests = strncmp(upper, device, length) == 0 && !device[length];
	char pattern[64];
	glob_t lower;

	snprintf(pattern, sizeof(pattern), "/sys/class/net/%.*s/lower_*", length, upper);
	if (rests || glob(pattern, 0, NULL, &lower) != 0)
		return rests;
	for (size_t i = 0; !rests && i < lower.gl_pathc; i++)
		rests = survey_rests_on(strrchr(lower.gl_pathv[i], '/') + strlen("/lower_"),
					device);
	globfree(&lower);
	return rests;
}

/* Hands over each answer. A failure gives none. */
static void ask(int protocol, const struct nlmsghdr *question,
		void (*take)(void *context, struct nlmsghdr *answer), void *context)
{
	int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
	_Alignas(struct nlmsghdr) char reply[REPLY_BYTES];
	ssize_t left;

	if (kernel < 0)
		return;
	send(kernel, question, question->nlmsg_len, 0);
	/* The kernel writes each part during the call before, so none is waited for. */
	while ((left = recv(kernel, reply, sizeof(reply), 0)) > 0)
		for (struct nlmsghdr *answer = (void *)reply; NLMSG_OK(answer, left);
		     answer = NLMSG_NEXT(answer, left))
			if (answer->nlmsg_type >= NLMSG_MIN_TYPE)
				take(context, answer);
	close(kernel);
}

static const void *attribute_of(struct nlmsghdr *answer, size_t fixed_bytes, unsigned type)
{
	struct rtattr *each = (void *)((char *)answer + NLMSG_SPACE(fixed_bytes));

	for (ssize_t left = (ssize_t)NLMSG_PAYLOAD(answer, fixed_bytes); RTA_OK(each, left);
	     each = RTA_NEXT(each, left))
		if (each->rta_type == type)
			return RTA_DATA(each);
	return NULL;
}

static void take_route(void *context, struct nlmsghdr *answer)
{
	const struct rtmsg *found = NLMSG_DATA(answer);
	const uint32_t *index = attribute_of(answer, sizeof(*found), RTA_OIF);

	*(struct host_route *)context = (struct host_route){
		.interface_index = index ? *index : 0,
		.length =
			found->rtm_dst_len + (found->rtm_family == AF_INET ? PREFIX_IPV4_BASE : 0),
	};
}

struct host_route survey_route(const struct address *destination)
{
	bool ipv4 = address_is_ipv4(destination);
	size_t bytes = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		uint8_t destination[sizeof(struct in6_addr)];
	} question = {
		.header = {NLMSG_LENGTH(sizeof(struct rtmsg) + RTA_LENGTH(bytes)), RTM_GETROUTE,
			   NLM_F_REQUEST, 0, 0},
		.route = {.rtm_family = ipv4 ? AF_INET : AF_INET6, .rtm_flags = RTM_F_FIB_MATCH},
		.attribute = {RTA_LENGTH(bytes), RTA_DST},
	};
	struct host_route route = {0};

	memcpy(question.destination, destination->bytes + sizeof(*destination) - bytes, bytes);
	ask(NETLINK_ROUTE, &question.header, take_route, &route);
	return route;
}

struct visit {
	survey_visitor *visitor;
	void *context;
};

static void take_server(void *context, struct nlmsghdr *answer)
{
	const struct prefix all_ipv4 = {address_from_ipv4(0), PREFIX_IPV4_BASE}, all_ipv6 = {0};
	const struct inet_diag_msg *found = NLMSG_DATA(answer);
	const uint8_t *is_ipv6_only = attribute_of(answer, sizeof(*found), INET_DIAG_SKV6ONLY);
	struct prefix bound = {address_at(found->idiag_family, found->id.idiag_src),
			       PREFIX_HOST_LENGTH};
	uint16_t port = ntohs(found->id.idiag_sport);
	const struct visit *visit = context;

	if (address_equal(&bound.address, &all_ipv4.address)) {
		bound = all_ipv4;
	} else if (address_equal(&bound.address, &all_ipv6.address)) {
		bound = all_ipv6;
		if (is_ipv6_only && !*is_ipv6_only)
			visit->visitor(visit->context, &all_ipv4, port);
	}
	visit->visitor(visit->context, &bound, port);
}

/* Not from /proc/net/tcp, whose every reading walks the table of all connections. */
void survey_servers(survey_visitor *visit, void *context)
{
	static const uint8_t families[] = {AF_INET, AF_INET6};

	for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
		struct {
			struct nlmsghdr header;
			struct inet_diag_req_v2 sockets;
		} question = {
			.header = {sizeof(question), SOCK_DIAG_BY_FAMILY,
				   NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
			.sockets = {.sdiag_family = families[i],
				    .sdiag_protocol = IPPROTO_TCP,
				    .idiag_states = 1 << TCP_LISTEN},
		};

		ask(NETLINK_SOCK_DIAG, &question.header, take_server,
		    &(struct visit){visit, context});
	}
}
