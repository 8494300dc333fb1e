/* What is counted for each server. */
#include "story.h"

static struct server_counters counted(unsigned server)
{
	return box_server(scene.box, server);
}

static void assert_counted(unsigned server, uint64_t requests, uint64_t failures, uint64_t replies)
{
	struct server_counters counters = counted(server);

	assert_int_equal(counters.events[SERVER_REQUESTS], requests);
	assert_int_equal(counters.events[SERVER_FAILURES], failures);
	assert_int_equal(latency_count(&counters.latency), replies);
}

static void latency_runs_from_the_choice_of_a_server_to_its_final_head(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(ADMITTED);

	scene_wait(10 * MS);
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&server, "HTTP/1.1 103 Early Hints\r\n\r\n");
	scene_wait(20 * MS);
	peer_send(&server, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
	scene_wait(100 * MS);
	assert_int_equal(counted(0).in_flight, 1);
	peer_send(&server, "ok");
	assert_contains(peer_read(&client), "\r\n\r\nok");

	assert_counted(0, 1, 0, 1);
	assert_int_equal(counted(0).in_flight, 0);
	assert_in_range(counted(0).latency.sum_ns, 30 * MS, 31 * MS);
	assert_int_equal(counted(0).latency.buckets[latency_bucket(50 * MS)], 1);
}

static void time_in_the_pool_is_no_latency_and_a_5xx_no_failure(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	scene_wait(1 * SECONDS);
	peer_send(&exchange.client, ADMITTED);
	peer_read(&exchange.server);
	peer_send(&exchange.server, "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n");
	assert_status(&exchange.client, 500);
	assert_counted(0, 2, 0, 2);
	assert_int_equal(counted(0).events[SERVER_ERROR_REPLIES], 1);
	assert_in_range(counted(0).latency.sum_ns, 0, MS);
}

static void a_request_that_moves_counts_at_both_servers(void **state)
{
	(void)state;
	BEGIN(.servers = "'" SERVER_IPV4 ":8080', '" SERVER_IPV4 ":8081'");
	struct peer client = client_asking(ADMITTED), refusing = peer_server(0);

	peer_signal(&refusing, RST | ACK);
	struct peer server = accepted_server();
	assert_int_equal(counted(0).in_flight, 0);
	assert_int_equal(counted(1).in_flight, 1);
	peer_read(&server);
	peer_send(&server, OK);
	assert_status(&client, 200);
	assert_counted(0, 1, 1, 0);
	assert_counted(1, 1, 0, 1);
}

static void each_way_to_fail_counts_once(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = client_asking(ADMITTED), refusing = peer_server(0);

	peer_signal(&refusing, RST | ACK);
	assert_status(&client, 502);
	assert_counted(0, 1, 1, 0);

	struct exchange cut = exchange_of(new_client(), ADMITTED);
	peer_send(&cut.server, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nha");
	peer_signal(&cut.server, RST);
	assert_counted(0, 2, 2, 1);

	exchange_of(new_client(), ADMITTED);
	scene_wait(31 * SECONDS);
	assert_counted(0, 3, 3, 1);
}

static void a_client_that_leaves_is_no_failure_of_the_server(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);

	peer_signal(&exchange.client, RST);
	assert_counted(0, 1, 0, 0);
	assert_int_equal(counted(0).in_flight, 0);
}

static void a_pooled_connection_that_was_closing_is_no_failure(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = finished_exchange();

	peer_send(&exchange.client, ADMITTED);
	peer_read(&exchange.server);
	peer_signal(&exchange.server, RST);
	struct peer server = accepted_server();
	peer_read(&server);
	peer_send(&server, OK);
	assert_status(&exchange.client, 200);
	assert_counted(0, 2, 0, 2);
}

static void quantiles_are_interpolated_within_buckets(void **state)
{
	struct latency latency = {0};

	(void)state;
	BEGIN();
	assert_int_equal(latency_bucket(10 * MS + 1), latency_bucket(10 * MS) + 1);
	latency.buckets[latency_bucket(7 * MS)] = 3;
	latency.buckets[latency_bucket(60 * SECONDS)] = 1;
	assert_int_equal(latency_quantile_ns(&latency, 0.375), 7500000);
	assert_int_equal(latency_quantile_ns(&latency, 0.99), 10 * SECONDS);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(latency_runs_from_the_choice_of_a_server_to_its_final_head),
		STORY(time_in_the_pool_is_no_latency_and_a_5xx_no_failure),
		STORY(a_request_that_moves_counts_at_both_servers),
		STORY(each_way_to_fail_counts_once),
		STORY(a_client_that_leaves_is_no_failure_of_the_server),
		STORY(a_pooled_connection_that_was_closing_is_no_failure),
		STORY(quantiles_are_interpolated_within_buckets),
	};

	return TELL(stories);
}
