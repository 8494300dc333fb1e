/* Receive-side scaling: how a port spreads flows over its queues, and the same in software. */
#pragma once

#include "net/frame.h"

#define STEERING_MAX_KEY_BYTES 256

struct rte_eth_conf;
struct rte_eth_dev_info;

struct steering {
	_Alignas(uint32_t) uint8_t key[STEERING_MAX_KEY_BYTES];
	uint16_t table_size;
	uint16_t queues;
};

bool steering_is_offered(const struct rte_eth_dev_info *info);

/* Draws a key, so that no client can aim at one lcore, and asks for RSS in `configuration`. */
void steering_plan(struct steering *steering, const struct rte_eth_dev_info *info, uint16_t queues,
		   struct rte_eth_conf *configuration);

/* Deals the queues over the started port's table. False if the port keeps a table of its own. */
bool steering_install(const struct steering *steering, uint16_t port_id);

/* The queue on which the flow's frames arrive. */
uint16_t steering_queue(const struct steering *steering, const struct flow *flow);
