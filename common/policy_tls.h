/* What a listener speaks. Part of policy.h. */
#pragma once

enum listener_protocol {
	PROTOCOL_HTTP,
	PROTOCOL_TLS, /* HTTP inside it */
	PROTOCOL_TCP, /* bytes that pass through unread */
};
