#include "replay/capture.h"

#include <pcap/pcap.h>
#include <unistd.h>

#include "replay/allocate.h"

/* Several CPUs or queues put a capture's frames a little out of order. */
#define MOST_DISORDER_NS NS_PER_S

bool capture_open(struct capture *capture, int descriptor, struct replay_outcome *outcome)
{
	FILE *file = allocated(fdopen(dup(descriptor), "r"));
	char error[PCAP_ERRBUF_SIZE];

	rewind(file);
	*capture = (struct capture){.pcapng.file = file, .outcome = outcome};
	if (file_is_pcapng(file))
		return true;
	capture->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error);
	if (!capture->pcap) {
		snprintf(outcome->failure, sizeof(outcome->failure),
			 "not a pcap or pcapng file (%s); give what `tcpdump -w` or `rushgate "
			 "capture` wrote, uncompressed",
			 error);
		fclose(file);
		return false;
	}
	if (!decode_knows_link(pcap_datalink(capture->pcap))) {
		snprintf(outcome->failure, sizeof(outcome->failure),
			 "its link type is %s; capture on Ethernet, loopback, a tunnel or `any`",
			 pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture->pcap)));
		capture_close(capture);
		return false;
	}
	return true;
}

static void follow_clock(struct replay_outcome *outcome, uint64_t unix_ns)
{
	/* A damaged time must not overflow the engine's clock. */
	unix_ns = MIN(unix_ns, UINT32_MAX * NS_PER_S);
	if (outcome->tally.frames++ == 0)
		outcome->first_unix_ns = unix_ns;

	uint64_t latest_ns = outcome->first_unix_ns + outcome->duration_ns;
	outcome->tally.late_frames += unix_ns + MOST_DISORDER_NS < latest_ns;
	outcome->duration_ns = MAX(unix_ns, latest_ns) - outcome->first_unix_ns;
}

static bool read_frame(struct capture *capture, struct stored_frame *frame)
{
	char *damage = capture->outcome->damage;
	struct pcap_pkthdr *header;
	const uint8_t *bytes;

	if (!capture->pcap) {
		if (pcapng_next(&capture->pcapng, frame))
			return true;
		snprintf(damage, MESSAGE_PROBLEM_BYTES, "%s", capture->pcapng.damage ?: "");
		return false;
	}

	int status = pcap_next_ex(capture->pcap, &header, &bytes);
	if (status == PCAP_ERROR)
		snprintf(damage, MESSAGE_PROBLEM_BYTES, "%s", pcap_geterr(capture->pcap));
	if (status != 1)
		return false;
	*frame = (struct stored_frame){
		.link = pcap_datalink(capture->pcap),
		/* The file has unsigned seconds, which libpcap hands on as signed. */
		.unix_ns = (uint32_t)header->ts.tv_sec * NS_PER_S + (uint32_t)header->ts.tv_usec,
		.wire_length = header->len,
		.bytes = {(const char *)bytes, header->caplen},
	};
	return true;
}

bool capture_next(struct capture *capture, struct recorded *segment)
{
	struct replay_outcome *outcome = capture->outcome;
	struct stored_frame frame;

	while (read_frame(capture, &frame)) {
		enum decoded decoded =
			decode_knows_link(frame.link)
				? decode_frame(frame.link, frame.bytes, frame.wire_length, segment)
				: DECODED_OTHER;

		follow_clock(outcome, frame.unix_ns);
		outcome->tally.truncated_frames += frame.bytes.length < frame.wire_length;
		outcome->tally.other_frames += decoded == DECODED_OTHER;
		outcome->tally.unreadable_frames += decoded == DECODED_UNREADABLE;
		if (decoded == DECODED_TCP)
			return true;
	}
	return false;
}

void capture_close(struct capture *capture)
{
	if (capture->pcap)
		pcap_close(capture->pcap);
	else
		pcapng_close(&capture->pcapng);
}
