/* Reads the TCP segments of a pcap or pcapng file, on a clock that never goes back. */
#pragma once

#include "common/replay.h"
#include "replay/decode.h"
#include "replay/pcapng.h"

struct capture {
	struct pcap *pcap; /* NULL for pcapng */
	struct pcapng pcapng;
	struct replay_outcome *outcome; /* its `duration_ns` is the latest frame's time */
};

/* From the file's start, whatever was read before. False with the outcome's `failure` set. */
bool capture_open(struct capture *capture, int descriptor, struct replay_outcome *outcome);
/* The payload lasts until the next call. False at the end, or with the outcome's `damage` set. */
bool capture_next(struct capture *capture, struct recorded *segment);
void capture_close(struct capture *capture);
