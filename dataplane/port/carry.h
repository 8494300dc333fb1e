/* How the engine's frames ride in DPDK's buffers: on a queue, and on a ring between lcores. */
#pragma once

#include <rte_ip.h>
#include <rte_mbuf.h>

#include "port/port.h"

/* On a ring, `port` is our index of the port and `hash.usr` is the frame's visits, or this. */
#define CARRY_TO_TRANSMIT UINT32_MAX

static inline bool carry_is_usable(const struct rte_mbuf *buffer)
{
	return buffer->nb_segs == 1 && buffer->data_len <= FRAME_ROOM_BYTES;
}

static inline bool carry_checksums_verified(const struct rte_mbuf *buffer)
{
	uint64_t tcp = buffer->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;
	uint64_t ip = buffer->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK;

	if (tcp == RTE_MBUF_F_RX_L4_CKSUM_GOOD)
		return ip == RTE_MBUF_F_RX_IP_CKSUM_GOOD ||
		       RTE_ETH_IS_IPV6_HDR(buffer->packet_type);
	/* A hypervisor vouches for a frame that never crossed a wire, and has no checksum. */
	return tcp == RTE_MBUF_F_RX_L4_CKSUM_NONE;
}

static inline void carry_unpack(struct frame *frame, const struct rte_mbuf *buffer, uint8_t port,
				uint8_t visits)
{
	*frame = (struct frame){
		.data = rte_pktmbuf_mtod(buffer, uint8_t *),
		.length = buffer->data_len,
		.port = port,
		.visits = visits,
		.checksum_verified = carry_checksums_verified(buffer),
	};
}

static inline void carry_pack(struct rte_mbuf *buffer, const struct frame *frame)
{
	buffer->data_off = (uint16_t)(frame->data - (uint8_t *)buffer->buf_addr);
	buffer->data_len = frame->length;
	buffer->pkt_len = frame->length;
	buffer->port = frame->port;
}

static inline void carry_ask_for_checksums(struct rte_mbuf *buffer, const struct frame *frame,
					   const struct port *port)
{
	buffer->ol_flags = 0;
	if (frame->offload_ip_bytes == 0)
		return;
	buffer->tx_offload = rte_mbuf_tx_offload(frame->offload_link_bytes, frame->offload_ip_bytes,
						 0, 0, 0, 0, 0);
	if (frame->offload_ip_bytes == sizeof(struct rte_ipv6_hdr)) {
		buffer->ol_flags = RTE_MBUF_F_TX_TCP_CKSUM | RTE_MBUF_F_TX_IPV6;
	} else if (port->offloads_ipv4_checksum) {
		buffer->ol_flags =
			RTE_MBUF_F_TX_TCP_CKSUM | RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
	} else {
		struct rte_ipv4_hdr *header = (void *)(frame->data + frame->offload_link_bytes);

		header->hdr_checksum = rte_ipv4_cksum(header);
		buffer->ol_flags = RTE_MBUF_F_TX_TCP_CKSUM | RTE_MBUF_F_TX_IPV4;
	}
}
