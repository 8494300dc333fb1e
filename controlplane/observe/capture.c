/* Relays one step of a capture. The CLI keeps its state, and writes the file. */
#include "controlplane/observe/observe.h"
#include "controlplane/text.h"

static json_t *as_hex(struct span bytes)
{
	char *text = must_have(malloc(2 * bytes.length + 1));

	for (size_t i = 0; i < bytes.length; i++) {
		text[2 * i] = "0123456789abcdef"[(uint8_t)bytes.data[i] >> 4];
		text[2 * i + 1] = "0123456789abcdef"[bytes.data[i] & 15];
	}

	json_t *hex = json_stringn_nocheck(text, 2 * bytes.length);
	free(text);
	return hex;
}

static json_t *name_ports(const struct settings *settings)
{
	json_t *names = json_array();

	for (unsigned i = 0; i < settings->port_count; i++)
		json_array_append_new(names, text_json(span_of(settings->ports[i].device)));
	return names;
}

static void on_frames(void *context, struct span answer)
{
	const struct capture_answer *header = (const void *)answer.data;
	struct client *client = context;

	if (answer.length < sizeof(*header))
		client_fail(client, DATAPLANE_RESTARTING);
	else if (header->standing == CAPTURE_TAKEN)
		client_fail(client, "another capture is running; wait for it to end");
	else if (header->standing == CAPTURE_LAPSED)
		client_fail(client,
			    "the capture ended early: the dataplane restarted, or the file took "
			    "nothing for %d s",
			    CAPTURE_LEASE_MS / 1000);
	else
		client_answer(client,
			      json_pack("{so sI sb so}", "ports",
					name_ports(&client->plane->config->settings), "lost",
					(json_int_t)header->lost, "has_more", header->has_more,
					"frames", as_hex(span_after(answer, sizeof(*header)))),
			      NULL);
}

/* Checked here, since the dataplane would hang up on us for a bad one. */
static bool is_question(struct span body)
{
	struct capture_question question;

	if (body.length != sizeof(question))
		return false;
	memcpy(&question, body.data, sizeof(question));
	if (!question.identity || question.step > CAPTURE_END ||
	    question.filter.length > PREFIX_HOST_LENGTH)
		return false;

	struct address masked = address_masked(&question.filter.address, question.filter.length);
	return address_equal(&masked, &question.filter.address);
}

void report_frames(struct client *client)
{
	if (!is_question(client->body))
		client_fail(client, UNREADABLE_REQUEST);
	else if (!link_ask_for_bytes(client->plane->feeder.link, MESSAGE_CAPTURE, client->body,
				     on_frames, client))
		client_fail(client, DATAPLANE_RESTARTING);
}
