/* Answers to "who has this address?", given with the router's MAC. */
#pragma once

#include <netinet/if_ether.h>

#include "segment.h"

struct __attribute__((packed)) arp_frame {
	struct ether_header link;
	struct ether_arp arp;
};

static inline bool arp_asks_for(const void *frame, uint32_t address)
{
	const struct arp_frame *question = frame;
	uint32_t wanted = htonl(address);

	return question->link.ether_type == htons(ETHERTYPE_ARP) &&
	       question->arp.arp_op == htons(ARPOP_REQUEST) &&
	       memcmp(question->arp.arp_tpa, &wanted, sizeof(wanted)) == 0;
}

static inline void arp_answer(struct arp_frame *answer, const struct arp_frame *question)
{
	*answer = (struct arp_frame){
		.link = {.ether_shost = {ROUTER_MAC}, .ether_type = htons(ETHERTYPE_ARP)},
		.arp = {.ea_hdr = question->arp.ea_hdr, .arp_sha = {ROUTER_MAC}},
	};
	answer->arp.arp_op = htons(ARPOP_REPLY);
	memcpy(answer->link.ether_dhost, question->arp.arp_sha, ETH_ALEN);
	memcpy(answer->arp.arp_tha, question->arp.arp_sha, ETH_ALEN);
	memcpy(answer->arp.arp_spa, question->arp.arp_tpa, sizeof(in_addr_t));
	memcpy(answer->arp.arp_tpa, question->arp.arp_spa, sizeof(in_addr_t));
}
