#include "port/steering.h"

#include <stdlib.h>

#include <rte_ethdev.h>
#include <rte_thash.h>

#define USUAL_KEY_BYTES 40
#define MAX_TABLE_SIZE 4096
#define TCP_FLOWS (RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV6_TCP)

bool steering_is_offered(const struct rte_eth_dev_info *info)
{
	return (info->flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_TCP) &&
	       info->reta_size > 0 && info->reta_size <= MAX_TABLE_SIZE;
}

void steering_plan(struct steering *steering, const struct rte_eth_dev_info *info, uint16_t queues,
		   struct rte_eth_conf *configuration)
{
	arc4random_buf(steering->key, sizeof(steering->key));
	steering->table_size = info->reta_size;
	steering->queues = queues;

	configuration->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	configuration->rx_adv_conf.rss_conf = (struct rte_eth_rss_conf){
		.rss_key = steering->key,
		.rss_key_len = info->hash_key_size ? info->hash_key_size : USUAL_KEY_BYTES,
		.rss_hf = info->flow_type_rss_offloads & TCP_FLOWS,
	};
}

bool steering_install(const struct steering *steering, uint16_t port_id)
{
	struct rte_eth_rss_reta_entry64 groups[MAX_TABLE_SIZE / RTE_ETH_RETA_GROUP_SIZE] = {0};

	for (unsigned i = 0; i < steering->table_size; i++) {
		struct rte_eth_rss_reta_entry64 *group = &groups[i / RTE_ETH_RETA_GROUP_SIZE];

		group->mask |= UINT64_C(1) << (i % RTE_ETH_RETA_GROUP_SIZE);
		group->reta[i % RTE_ETH_RETA_GROUP_SIZE] = i % steering->queues;
	}
	return rte_eth_dev_rss_reta_update(port_id, groups, steering->table_size) == 0;
}

uint16_t steering_queue(const struct steering *steering, const struct flow *flow)
{
	unsigned first_word = address_is_ipv4(&flow->remote) ? 3 : 0;
	uint32_t tuple[9];
	unsigned length = 0;

	for (unsigned i = first_word; i < 4; i++)
		tuple[length++] = ntohl(flow->remote.words[i]);
	for (unsigned i = first_word; i < 4; i++)
		tuple[length++] = ntohl(flow->local.words[i]);
	tuple[length++] = (uint32_t)flow->remote_port << 16 | flow->local_port;
	return rte_softrss(tuple, length, steering->key) % steering->table_size % steering->queues;
}
