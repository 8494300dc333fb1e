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
	*capture = (struct capture){
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error),
		outcome};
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

static void follow_clock(struct replay_outcome *outcome, struct timeval stamp)
{
	/* Classic pcap has unsigned seconds, which libpcap hands on as signed. */
	uint64_t unix_ns = (uint32_t)stamp.tv_sec * NS_PER_S + (uint32_t)stamp.tv_usec;

	if (outcome->tally.frames++ == 0)
		outcome->first_unix_ns = unix_ns;

	uint64_t latest_ns = outcome->first_unix_ns + outcome->duration_ns;
	outcome->tally.late_frames += unix_ns + MOST_DISORDER_NS < latest_ns;
	outcome->duration_ns = MAX(unix_ns, latest_ns) - outcome->first_unix_ns;
}

bool capture_next(struct capture *capture, struct recorded *segment)
{
	struct replay_outcome *outcome = capture->outcome;
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int status;

	while ((status = pcap_next_ex(capture->pcap, &header, &bytes)) == 1) {
		enum decoded decoded = decode_frame(
			pcap_datalink(capture->pcap),
			(struct span){(const char *)bytes, header->caplen}, header->len, segment);

		follow_clock(outcome, header->ts);
		outcome->tally.truncated_frames += header->caplen < header->len;
		outcome->tally.other_frames += decoded == DECODED_OTHER;
		outcome->tally.unreadable_frames += decoded == DECODED_UNREADABLE;
		if (decoded == DECODED_TCP)
			return true;
	}
	if (status == PCAP_ERROR)
		snprintf(outcome->damage, sizeof(outcome->damage), "%s",
			 pcap_geterr(capture->pcap));
	return false;
}

void capture_close(struct capture *capture)
{
	pcap_close(capture->pcap);
}
