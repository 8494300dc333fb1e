/*
 * libevent sets no limit on connections, and idle ones could take the descriptors that Redis and
 * the CLI need. So each serves one request, and is cut once MAX_CONNECTIONS newer ones have come.
 */
#include "controlplane/metrics/listener.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "controlplane/system.h"

#define MAX_CONNECTIONS 128
#define MAX_REQUEST_BYTES 8192
#define CLIENT_TIMEOUT_S 10

/* It may have been closed since, and its number given to another file. */
struct connection {
	int descriptor;
	ino_t inode;
};

struct roll {
	struct connection latest[MAX_CONNECTIONS];
	unsigned oldest;
	struct bufferevent *newcomer; /* gets its socket only after we have made it */
	struct event *enrol_event;
};

static ino_t inode_of(int descriptor)
{
	struct stat file;

	return fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static void enrol_newcomer(struct roll *roll)
{
	struct connection *slot = &roll->latest[roll->oldest];

	if (!roll->newcomer)
		return;
	if (slot->inode && inode_of(slot->descriptor) == slot->inode)
		shutdown(slot->descriptor, SHUT_RDWR);
	slot->descriptor = bufferevent_getfd(roll->newcomer);
	slot->inode = inode_of(slot->descriptor);
	roll->oldest = (roll->oldest + 1) % MAX_CONNECTIONS;
	bufferevent_decref(roll->newcomer);
	roll->newcomer = NULL;
}
TIMER_CALLBACK(on_enrol_event, enrol_newcomer)

static struct bufferevent *make_stream(struct event_base *loop, void *context)
{
	struct roll *roll = context;

	enrol_newcomer(roll);
	roll->newcomer = must_have(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_incref(roll->newcomer);
	/* What follows a request is never read, and must not pile up. */
	bufferevent_setwatermark(roll->newcomer, EV_READ, 0, 2 * MAX_REQUEST_BYTES);
	event_active(roll->enrol_event, 0, 0);
	return roll->newcomer;
}

struct evhttp *listener_serve(struct event_base *loop, int listener)
{
	struct evhttp *http = must_have(evhttp_new(loop));
	struct roll *roll = NEW(struct roll);

	roll->enrol_event = must_have(evtimer_new(loop, on_enrol_event, roll));
	evhttp_set_bevcb(http, make_stream, roll);
	evhttp_set_timeout(http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(http, MAX_REQUEST_BYTES);
	evhttp_set_max_body_size(http, 0);
	/* OPTIONS is what HAProxy checks with. */
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_OPTIONS);
	must_have(evhttp_accept_socket_with_handle(http, listener));
	return http;
}

void listener_reply(struct evhttp_request *request, int status, const char *content_type,
		    struct evbuffer *body)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	bool is_head = evhttp_request_get_command(request) == EVHTTP_REQ_HEAD;

	evhttp_add_header(headers, "Content-Type", content_type);
	evhttp_add_header(headers, "Cache-Control", "no-store");
	evhttp_add_header(headers, "Connection", "close");
	evhttp_send_reply(request, status, NULL, is_head ? NULL : body);
}

union any_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

static union any_address for_the_kernel(const struct socket_address *address)
{
	union any_address result = {.ipv6 = {AF_INET6, .sin6_port = htons(address->port)}};

	if (address_is_ipv4(&address->address))
		result.ipv4 = (struct sockaddr_in){AF_INET, htons(address->port),
						   .sin_addr = {address->address.words[3]}};
	else
		memcpy(&result.ipv6.sin6_addr, address->address.bytes, sizeof(struct in6_addr));
	return result;
}

int listener_open(const struct socket_address *address)
{
	union any_address local = for_the_kernel(address);
	int descriptor = socket(local.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	char text[ADDRESS_TEXT_BYTES];

	if (descriptor >= 0 && evutil_make_listen_socket_reuseable(descriptor) == 0 &&
	    bind(descriptor, &local.any, sizeof(local)) == 0 &&
	    listen(descriptor, MAX_CONNECTIONS) == 0)
		return descriptor;

	int error = errno;
	log_error("cannot listen on %s: %s; set control.metrics to %s",
		  socket_address_format(address, text), strerror(error),
		  error == EADDRNOTAVAIL ? "an address that `ip address` lists" : "another port");
	if (descriptor >= 0)
		close(descriptor);
	return -1;
}
