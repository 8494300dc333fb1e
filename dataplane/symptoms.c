#include "symptoms.h"

static const struct {
	enum drop_reason reason;
	const char *text;
} remedies[] = {
	{DROP_UNFINISHED_CHECKSUM,
	 "frames have lately arrived with unfinished checksums and were dropped: on the sender's "
	 "end of the link, run `ethtool -K PEER tx off tso off gso off`"},
	{DROP_TOO_LONG,
	 "frames have lately arrived longer than 1500 bytes and were dropped: run `ethtool -K "
	 "INTERFACE gro off lro off` here, and on the sender's end `ethtool -K PEER tx off tso off "
	 "gso off` and `ip link set PEER mtu 1500`"},
};

void symptoms_warn(struct symptoms *symptoms, const struct counters *total, int64_t now_ms,
		   struct warnings *warnings)
{
	for (size_t i = 0; i < ARRAY_LENGTH(remedies); i++) {
		enum drop_reason reason = remedies[i].reason;

		if (total->drops[reason] > symptoms->drops[reason]) {
			symptoms->drops[reason] = total->drops[reason];
			symptoms->lasts_until_ms[reason] = now_ms + SYMPTOM_LASTS_MS;
		}
		if (now_ms < symptoms->lasts_until_ms[reason])
			warnings_add(warnings, "%s", remedies[i].text);
	}
}
