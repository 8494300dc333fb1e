/* An HTTP server on `control.metrics` whose clients can take only a little of the process. */
#pragma once

#include <event2/http.h>

#include "common/address.h"

/* Logs a remedy and returns -1 on failure. */
int listener_open(const struct socket_address *address);

struct evhttp *listener_serve(struct event_base *loop, int listener);

/* Ends the connection. Takes the body's bytes. */
void listener_reply(struct evhttp_request *request, int status, const char *content_type,
		    struct evbuffer *body);
