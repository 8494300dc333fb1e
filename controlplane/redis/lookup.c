#include "controlplane/redis/lookup.h"

#include <stdio.h>
#include <sys/eventfd.h>

static void *resolve(void *owner)
{
	struct lookup *lookup = owner;

	lookup->new_error =
		getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
			    &lookup->new_addresses);
	eventfd_write(event_get_fd(lookup->end_event), 1);
	return NULL;
}

static void collect(struct lookup *lookup)
{
	eventfd_read(event_get_fd(lookup->end_event), &(eventfd_t){0});
	pthread_join(lookup->thread, NULL);
	lookup->running = false;
	lookup->error = lookup->new_error;
	if (!lookup->error) {
		if (lookup->addresses)
			freeaddrinfo(lookup->addresses);
		lookup->addresses = lookup->new_addresses;
	}
	lookup->ended(lookup->context);
}
TIMER_CALLBACK(on_end, collect)

void lookup_init(struct lookup *lookup, struct event_base *loop)
{
	int descriptor = eventfd(0, EFD_CLOEXEC);

	lookup->end_event = must_have(
		descriptor < 0 ? NULL
			       : event_new(loop, descriptor, EV_READ | EV_PERSIST, on_end, lookup));
	event_add(lookup->end_event, NULL);
}

void lookup_start(struct lookup *lookup, const char *name)
{
	if (lookup->running)
		return;
	if (lookup->addresses && strcmp(name, lookup->name) != 0) {
		freeaddrinfo(lookup->addresses);
		lookup->addresses = NULL;
	}
	snprintf(lookup->name, sizeof(lookup->name), "%s", name);
	lookup->running = pthread_create(&lookup->thread, NULL, resolve, lookup) == 0;
	if (!lookup->running)
		lookup->error = EAI_MEMORY;
}

bool lookup_next_address(struct lookup *lookup, const char *name, char address[REDIS_HOST_BYTES])
{
	const struct addrinfo *chosen = lookup->addresses;
	unsigned count = 0;

	for (const struct addrinfo *each = chosen; each; each = each->ai_next)
		count++;
	if (count == 0 || strcmp(name, lookup->name) != 0)
		return false;
	for (unsigned skipped = lookup->turn++ % count; skipped > 0; skipped--)
		chosen = chosen->ai_next;
	return getnameinfo(chosen->ai_addr, chosen->ai_addrlen, address, REDIS_HOST_BYTES, NULL, 0,
			   NI_NUMERICHOST) == 0;
}
