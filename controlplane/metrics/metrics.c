#include "controlplane/metrics/metrics.h"

#include "controlplane/metrics/families.h"
#include "controlplane/metrics/listener.h"

#define MAX_PROBES 64
#define PATIENCE_MS 250
#define STUCK_AFTER_MS 3000

struct metrics {
	struct controlplane *plane;
	unsigned probe_count;
};

/* Lives until the dataplane answers or ends, which may be long after its request has a reply. */
struct probe {
	struct metrics *metrics;
	struct evhttp_request *request; /* NULL once it has its reply */
	bool is_scrape;
	struct event *patience;
	struct dataplane_state state;
};

static void reply_text(struct evhttp_request *request, int status, const char *text)
{
	struct evbuffer *body = must_have(evbuffer_new());

	evbuffer_add_printf(body, "%s\n", text);
	listener_reply(request, status, "text/plain; charset=utf-8", body);
	evbuffer_free(body);
}

static void expose_redis(struct exposition *exposition, const struct controlplane *plane)
{
	expose_gauge(exposition, "redis_in_sync", "1 if the lists equal their keys in Redis");
	expose_count(exposition, NULL, controlplane_is_in_sync(plane));
	expose_gauge(exposition, "redis_state_age_seconds",
		     "time since the lists were last known to be what Redis holds");
	expose_real(exposition, NULL, (double)redis_sync_age_ms(plane->redis) / 1000);
	expose_gauge(exposition, "redis_pending_writes", "changes that Redis does not have yet");
	expose_count(exposition, NULL, redis_sync_pending_writes(plane->redis));
}

/* Without a reading, the dataplane's own metrics are left out: zeros would look like a restart. */
static void reply_metrics(const struct controlplane *plane, struct evhttp_request *request,
			  const struct reading *reading)
{
	struct exposition exposition = {.out = must_have(evbuffer_new())};

	expose_gauge(&exposition, "build_info", "always 1");
	expose_count(&exposition, LABELS({"version", SPAN(RUSHGATE_VERSION)}), 1);
	expose_gauge(&exposition, "serving", "1 if the dataplane answers and serves traffic");
	expose_count(&exposition, NULL, reading != NULL);
	expose_gauge(&exposition, "state_saved", "0 while a file cannot be saved in state_dir");
	expose_count(&exposition, NULL, state_is_saved(&plane->state) && !plane->orders.is_unsaved);
	expose_gauge(&exposition, "left", "1 between `rushgate leave` and `rushgate join`");
	expose_count(&exposition, NULL, plane->leaving.has_left);
	if (plane->redis)
		expose_redis(&exposition, plane);
	fleet_expose(plane->fleet, &exposition);
	if (reading) {
		expose_reading(&exposition, reading);
		bans_expose(&exposition, &plane->bans, reading->state->dropped_bans);
	}
	listener_reply(request, HTTP_OK, EXPOSITION_CONTENT_TYPE, exposition.out);
	evbuffer_free(exposition.out);
}

/* For a probe with no reading to show. `trouble` is NULL if the dataplane serves. */
static void conclude(struct probe *probe, const char *trouble)
{
	if (!probe->request)
		return;
	if (probe->is_scrape)
		reply_metrics(probe->metrics->plane, probe->request, NULL);
	else if (trouble)
		reply_text(probe->request, HTTP_SERVUNAVAIL, trouble);
	else
		reply_text(probe->request, HTTP_OK, "ok");
	probe->request = NULL;
}

static void probe_free(struct probe *probe)
{
	probe->metrics->probe_count--;
	event_free(probe->patience);
	free(probe);
}

static const char starting[] = "the dataplane is starting";
static const char stuck[] = "the dataplane does not answer";

static bool is_stuck(const struct controlplane *plane)
{
	return link_silence_ms(plane->feeder.link) >= STUCK_AFTER_MS;
}

/* What can be said without an answer. A dataplane that is taking in a long list is healthy. */
static const char *presumed_trouble(const struct controlplane *plane)
{
	if (is_stuck(plane))
		return stuck;
	return plane->feeder.announced ? NULL : starting;
}

static void lose_patience(struct probe *probe)
{
	const struct controlplane *plane = probe->metrics->plane;

	if (probe->is_scrape && !is_stuck(plane))
		timer_start(probe->patience, PATIENCE_MS);
	else
		conclude(probe, presumed_trouble(plane));
}
TIMER_CALLBACK(on_patience, lose_patience)

static void on_counters(void *context, const void *counters)
{
	struct probe *probe = context;
	const struct controlplane *plane = probe->metrics->plane;

	if (counters && probe->request)
		reply_metrics(plane, probe->request,
			      &(struct reading){&plane->config->settings, plane->config->policy,
						&probe->state, counters});
	else
		conclude(probe, starting);
	probe_free(probe);
}

static void on_state(void *context, const void *answer)
{
	const struct dataplane_state *state = answer;
	struct probe *probe = context;
	bool serves = state && state->serving;

	if (serves && probe->is_scrape && probe->request) {
		probe->state = *state;
		if (link_ask(probe->metrics->plane->feeder.link, MESSAGE_GET_COUNTERS, on_counters,
			     probe))
			return;
	}
	conclude(probe, serves ? NULL : starting);
	probe_free(probe);
}

static void begin_probe(struct metrics *metrics, struct evhttp_request *request, bool is_scrape)
{
	struct controlplane *plane = metrics->plane;
	struct probe *probe = NEW(struct probe);

	*probe = (struct probe){.metrics = metrics, .request = request, .is_scrape = is_scrape};
	probe->patience = must_have(evtimer_new(plane->loop, on_patience, probe));
	if (++metrics->probe_count > MAX_PROBES && is_scrape && !is_stuck(plane)) {
		reply_text(request, HTTP_SERVUNAVAIL, "too many requests are waiting");
	} else if (metrics->probe_count > MAX_PROBES || is_stuck(plane)) {
		conclude(probe, presumed_trouble(plane));
	} else if (link_ask(plane->feeder.link, MESSAGE_GET_STATE, on_state, probe)) {
		timer_start(probe->patience, PATIENCE_MS);
		return;
	} else {
		conclude(probe, starting);
	}
	probe_free(probe);
}

static void on_metrics(struct evhttp_request *request, void *metrics)
{
	begin_probe(metrics, request, true);
}

static void on_healthz(struct evhttp_request *request, void *context)
{
	struct metrics *metrics = context;

	if (metrics->plane->leaving.has_left)
		reply_text(request, HTTP_SERVUNAVAIL, LEFT_TROUBLE);
	else
		begin_probe(metrics, request, false);
}

static void on_other_path(struct evhttp_request *request, void *unused)
{
	(void)unused;
	reply_text(request, HTTP_NOTFOUND, "try /metrics or /healthz");
}

void metrics_start(struct controlplane *plane, int listener)
{
	struct evhttp *http = listener_serve(plane->loop, listener);
	struct metrics *metrics = NEW(struct metrics);

	metrics->plane = plane;
	evhttp_set_cb(http, "/metrics", on_metrics, metrics);
	evhttp_set_cb(http, "/healthz", on_healthz, metrics);
	evhttp_set_gencb(http, on_other_path, NULL);
}
