/* What a listener speaks, and with which certificates. Part of policy.h. */
#pragma once

#define POLICY_MAX_CERTIFICATES 128

enum listener_protocol {
	PROTOCOL_HTTP,
	PROTOCOL_TLS, /* HTTP inside it */
	PROTOCOL_TCP, /* bytes that pass through unread */
};

struct policy_certificate {
	struct policy_text file;   /* as configured */
	struct policy_text chain;  /* in DER, one after another, the server's own first */
	struct policy_text key;    /* in DER. It is why a policy is never logged or saved. */
	struct policy_range names; /* words, which may start with "*." */
	int64_t expires_at_s;      /* the chain's earliest, in Unix time */
};

struct policy_tls {
	struct policy_range certificates;
	bool refuses_version_1_2;
	/* The handshakes of one address. Past a rate that is no limit, they only wait longest. */
	bool rate_is_limit;
	uint32_t burst;
	uint64_t interval_ns;
};
