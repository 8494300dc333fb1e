#include "controlplane/link.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/queue.h>

#include "common/log.h"
#include "controlplane/sockets.h"

#define BATCH_BYTES 65536
#define WRITE_BYTES (1 << 20)
#define RECONNECT_MS 20

struct question {
	STAILQ_ENTRY(question) in_link;
	enum message_type type;
	link_answer_handler *handler;
	link_body_handler *body_handler; /* in its place */
	void *context;
};

struct link {
	const char *socket_path;
	const struct config *config;
	void (*connected)(void *context);
	void *context;
	struct bufferevent *stream; /* NULL between connections */
	struct event *connect_timer;
	struct event *flush_event;
	STAILQ_HEAD(, question) questions;
	int64_t progressed_at_ms;
	struct message_header batch_header;
	char batch[BATCH_BYTES];
};

static void write_header(struct link *link, enum message_type type, enum list_id list,
			 size_t length)
{
	struct message_header header = {MESSAGE_VERSION, type, list, (uint32_t)length};

	bufferevent_write(link->stream, &header, sizeof(header));
}

static void flush(struct link *link)
{
	struct message_header *header = &link->batch_header;

	if (header->length && link->stream) {
		write_header(link, header->type, header->list, header->length);
		bufferevent_write(link->stream, link->batch, header->length);
	}
	header->length = 0;
}
TIMER_CALLBACK(on_flush_event, flush)

void link_send(struct link *link, enum message_type type, enum list_id list)
{
	flush(link);
	if (link->stream)
		write_header(link, type, list, 0);
}

void link_send_entry(struct link *link, enum message_type type, enum list_id list, struct span key)
{
	struct message_header *header = &link->batch_header;

	if (header->type != type || header->list != list ||
	    header->length + 1 + key.length + sizeof(struct prefix) > BATCH_BYTES)
		flush(link);
	if (header->length == 0)
		event_active(link->flush_event, 0, 0);

	char *out = link->batch + header->length;
	if (!list_holds_prefixes(list)) {
		if (!list_is_per_item(list))
			*out++ = (char)key.length;
		out = span_put(out, key);
	} else {
		span_put(memset(out, 0, sizeof(struct prefix)), key);
		out += sizeof(struct prefix);
	}
	*header = (struct message_header){MESSAGE_VERSION, type, list, out - link->batch};
}

void link_send_stock(struct link *link, enum message_type type, struct span key, uint32_t units)
{
	char entry[LIST_MAX_KEY_BYTES + sizeof(units)];

	memcpy(span_put(entry, key), &units, sizeof(units));
	link_send_entry(link, type, LIST_STOCK, (struct span){entry, key.length + sizeof(units)});
}

static bool ask(struct link *link, struct question question, struct span body)
{
	if (!link->stream)
		return false;

	struct question *asked = NEW(struct question);
	*asked = question;
	if (STAILQ_EMPTY(&link->questions))
		link->progressed_at_ms = monotonic_ms();
	STAILQ_INSERT_TAIL(&link->questions, asked, in_link);
	flush(link);
	write_header(link, question.type, 0, body.length);
	bufferevent_write(link->stream, body.data, body.length);
	return true;
}

bool link_ask_about(struct link *link, enum message_type question, struct span body,
		    link_answer_handler *handler, void *context)
{
	return ask(link,
		   (struct question){.type = question, .handler = handler, .context = context},
		   body);
}

bool link_ask_for_bytes(struct link *link, enum message_type question, struct span body,
			link_body_handler *handler, void *context)
{
	return ask(link,
		   (struct question){.type = question, .body_handler = handler, .context = context},
		   body);
}

bool link_ask(struct link *link, enum message_type question, link_answer_handler *handler,
	      void *context)
{
	return link_ask_about(link, question, SPAN(""), handler, context);
}

int64_t link_silence_ms(const struct link *link)
{
	return STAILQ_EMPTY(&link->questions) ? 0 : monotonic_ms() - link->progressed_at_ms;
}

/* Only a backlog that shrinks shows a reader: the kernel takes a few bytes by itself. */
static void on_output_changed(struct evbuffer *output, const struct evbuffer_cb_info *change,
			      void *link)
{
	if (change->n_deleted > 0 && evbuffer_get_length(output) > 0)
		((struct link *)link)->progressed_at_ms = monotonic_ms();
}

static void answer_oldest(struct link *link, struct span answer)
{
	struct question *question = STAILQ_FIRST(&link->questions);

	STAILQ_REMOVE_HEAD(&link->questions, in_link);
	link->progressed_at_ms = monotonic_ms();
	if (question->body_handler)
		question->body_handler(question->context, answer);
	else
		question->handler(question->context, answer.data);
	free(question);
}

static void disconnect(struct link *link)
{
	bufferevent_free(link->stream);
	link->stream = NULL;
	while (!STAILQ_EMPTY(&link->questions))
		answer_oldest(link, (struct span){0});
	timer_start(link->connect_timer, RECONNECT_MS);
}

static bool is_answer(const struct message_header *header, const struct question *question)
{
	if (!question || header->version != MESSAGE_VERSION)
		return false;
	if (question->type == MESSAGE_RELOAD)
		return header->type == MESSAGE_RELOADED &&
		       header->length == sizeof(struct reload_outcome);
	if (question->body_handler)
		return header->type == question->type + 1 && header->length <= MESSAGE_MAX_BYTES;
	if (question->type == MESSAGE_GET_STATE)
		return header->type == MESSAGE_STATE &&
		       header->length == sizeof(struct dataplane_state);
	return header->type == MESSAGE_COUNTERS && header->length == sizeof(struct counters);
}

static void on_readable(struct bufferevent *stream, void *context)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	struct link *link = context;
	struct message_header header;

	while (evbuffer_copyout(input, &header, sizeof(header)) == sizeof(header)) {
		if (!is_answer(&header, STAILQ_FIRST(&link->questions))) {
			log_error("cannot read the dataplane's answer; install both programs from "
				  "one build");
			exit(EXIT_FAILURE);
		}
		if (evbuffer_get_length(input) < sizeof(header) + header.length)
			return;

		void *answer = must_have(malloc(MAX(header.length, 1)));
		evbuffer_drain(input, sizeof(header));
		evbuffer_remove(input, answer, header.length);
		answer_oldest(link, (struct span){answer, header.length});
		free(answer);
	}
}

static void on_closed(struct bufferevent *stream, short events, void *link)
{
	(void)stream;
	(void)events;
	disconnect(link);
}

static void send_stock_rules(struct link *link)
{
	const struct redis_config *redis = &link->config->redis;
	struct stock_rules rules;

	memset(&rules, 0, sizeof(rules));
	rules.slot_mask = key_template_slot_mask(&redis->stock_key);
	rules.missing_is_sold_out = redis->missing_is_sold_out;
	write_header(link, MESSAGE_STOCK_RULES, 0, sizeof(rules));
	bufferevent_write(link->stream, &rules, sizeof(rules));
}

static void connect_link(struct link *link)
{
	const struct config *config = link->config;
	int descriptor = socket_connect(link->socket_path, SOCK_NONBLOCK);

	if (descriptor < 0) {
		timer_start(link->connect_timer, RECONNECT_MS);
		return;
	}
	flush(link); /* discards what was meant for the last dataplane */
	link->stream = must_have(bufferevent_socket_new(event_get_base(link->connect_timer),
							descriptor, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(link->stream, on_readable, NULL, on_closed, link);
	bufferevent_set_max_single_write(link->stream, WRITE_BYTES);
	must_have(evbuffer_add_cb(bufferevent_get_output(link->stream), on_output_changed, link));
	bufferevent_enable(link->stream, EV_READ);

	write_header(link, MESSAGE_CONFIGURE, 0,
		     sizeof(config->settings) + policy_bytes(config->policy));
	bufferevent_write(link->stream, &config->settings, sizeof(config->settings));
	bufferevent_write(link->stream, config->policy, policy_bytes(config->policy));
	send_stock_rules(link);
	link->connected(link->context);
}
TIMER_CALLBACK(on_connect_timer, connect_link)

struct link *link_create(struct event_base *loop, const char *socket_path,
			 const struct config *config, void (*connected)(void *context),
			 void *context)
{
	struct link *link = NEW(struct link);

	link->socket_path = socket_path;
	link->config = config;
	link->connected = connected;
	link->context = context;
	link->connect_timer = must_have(evtimer_new(loop, on_connect_timer, link));
	link->flush_event = must_have(evtimer_new(loop, on_flush_event, link));
	STAILQ_INIT(&link->questions);
	event_active(link->connect_timer, 0, 0);
	return link;
}
