/* The handlers of `drain`, `undrain`, `shed` and `unshed`. */
#pragma once

struct client;

void order_drain(struct client *client);
/* The body of REQUEST_SHED is one byte: the percentage. */
void order_shed(struct client *client);
