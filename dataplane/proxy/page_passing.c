/* Moves a page's bytes: from the backend into the cache, and from there to a client. */
#include "proxy/internal.h"

/* True once the client has been given all that the page holds so far. */
static bool send_stored(struct proxy *proxy, struct session *session, bool in_chunks)
{
	struct caching *caching = &session->exchange.caching;
	char line[HTTP_CHUNK_LINE_BYTES];

	for (;;) {
		struct span piece = pages_read(proxy->cache.pages, caching->page, &caching->cursor);
		struct span chunk[] = {{line, 0}, piece, SPAN("")};

		if (piece.length == 0)
			return true;
		if (in_chunks) {
			chunk[0].length = http_write_chunk_line(line, piece.length);
			chunk[2] = SPAN("\r\n");
		}
		if (tcp_send_room(proxy->tcp, &session->tcp) == 0 ||
		    !tcp_write(proxy->tcp, &session->tcp, chunk, ARRAY_LENGTH(chunk)))
			return false;
		caching->cursor.offset += piece.length;
	}
}

static void read_stored_head(struct proxy *proxy, const struct page *page,
			     struct http_response *response)
{
	struct page_cursor cursor = {0};

	while (cursor.offset < page->head_bytes) {
		struct span piece = pages_read(proxy->cache.pages, page, &cursor);

		piece.length = MIN(piece.length, page->head_bytes - cursor.offset);
		span_put(proxy->scratch.body + cursor.offset, piece);
		cursor.offset += piece.length;
	}
	http_parse_response((struct span){proxy->scratch.body, page->head_bytes},
			    POLICY_MAX_HEAD_BYTES, false, response);
	response->head.states_length = true;
	response->head.content_length = page->bytes - page->head_bytes;
}

static bool send_stored_head(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	const struct page *page = exchange->caching.page;
	struct http_recipient recipient = {HTTP_LENGTH, exchange->is_http10, exchange->keep_alive};
	struct http_response response;
	struct http_request request;

	read_stored_head(proxy, page, &response);
	request_parse_kept_head(proxy, session, &request);
	/* A token comes only with a 2xx. */
	if (response.status == 200 && exchange->notes.token.expiry_s == 0 &&
	    http_client_has(&request, &response)) {
		response.status = 304;
		response.reason = SPAN("Not Modified");
	}

	struct span head = answer_stored_head(proxy, session, &response, &recipient);
	if (!tcp_write(proxy->tcp, &session->tcp, &head, 1))
		return false;
	request_drop_kept_head(proxy, session);
	exchange->caching.cursor.offset =
		exchange->is_head || response.status == 304 ? page->bytes : page->head_bytes;
	return true;
}

bool caching_step_send_page(struct proxy *proxy, struct session *session)
{
	if ((session->exchange.caching.cursor.offset == 0 && !send_stored_head(proxy, session)) ||
	    !send_stored(proxy, session, false))
		return false;
	caching_leave(proxy, session);
	return session_enter(session, PHASE_FINISH_BODY);
}

static void settle(struct proxy *proxy, struct caching *caching, enum page_state state)
{
	struct page *page = caching->page;

	if (state == PAGE_TOO_LARGE)
		count_event(proxy->network->counters, EVENT_CACHE_FULL);
	if (page->vary.length > 0)
		pages_note_variants(proxy->cache.pages, caching->page_key, &page->vary);
	pages_settle(proxy->cache.pages, page, state, caching->variant_key, proxy->network->now_ns);
	caching->role = CACHING_READS;
}

static uint64_t variant_key(struct proxy *proxy, struct session *session,
			    const struct http_vary *vary)
{
	struct exchange *exchange = &session->exchange;
	struct http_request request;

	/* Not into the usual scratch, where the reply's head may lie. */
	http_parse_request(stream_view(&session->tcp.receive.bytes, exchange->kept_head_bytes,
				       proxy->scratch.body),
			   POLICY_MAX_HEAD_BYTES, &request);
	return http_variant_key(&proxy->cache.key, exchange->caching.page_key, vary, &request.head);
}

static void begin_filling(struct proxy *proxy, struct session *session,
			  const struct http_head *head, const struct http_terms *terms)
{
	struct caching *caching = &session->exchange.caching;
	struct pages *pages = proxy->cache.pages;
	struct page *page = caching->page;

	page->has_begun = true;
	page->is_public = terms->is_public;
	page->vary = terms->vary;
	page->head_bytes = caching->cursor.offset = (uint32_t)head->bytes.length;
	caching->variant_key = variant_key(proxy, session, &terms->vary);
	caching->is_stored_for_later = terms->sharing == HTTP_SHARE_AND_STORE;
	caching->role = CACHING_FILLS;
	if (head->bytes.length + head->content_length > pages_most_bytes(pages) ||
	    !pages_append(pages, page, head->bytes))
		settle(proxy, caching, PAGE_TOO_LARGE);
}

void caching_take_reply(struct proxy *proxy, struct session *session,
			const struct http_response *response)
{
	struct caching *caching = &session->exchange.caching;
	struct http_terms terms;

	http_read_terms(
		response,
		policy_span(session_policy(proxy, session), session->service->client_header),
		&terms);

	bool is_shared =
		terms.sharing != HTTP_SHARE_NEVER && (terms.is_public || !caching->is_for_user);
	if (is_shared && !caching->page)
		caching->page = pages_take(proxy->cache.pages);
	if (is_shared && caching->page)
		begin_filling(proxy, session, &response->head, &terms);
	else if (caching->page)
		settle(proxy, caching,
		       caching->is_for_user ? PAGE_PRIVATE_FOR_USERS : PAGE_PRIVATE);
	if (caching->role != CACHING_FILLS)
		caching_leave(proxy, session);
	request_drop_kept_head(proxy, session);
}

/* Takes content only. Whatever else comes, the relay meets it next and deals with it. */
static void fill(struct proxy *proxy, struct session *session)
{
	struct caching *caching = &session->exchange.caching;
	struct relay *download = &session->exchange.download;
	struct tcp_endpoint *backend = &session->upstream->tcp;
	enum page_state whole = caching->is_stored_for_later ? PAGE_STORED : PAGE_SHARED;

	while (caching->role == CACHING_FILLS) {
		struct span piece = stream_peek(&backend->receive.bytes, 0);
		struct span rest = piece, content = {0};
		struct http_body ahead = download->body;
		enum http_body_step step = http_body_read(&ahead, &rest, &content);
		bool has_closed = piece.length == 0 && tcp_input_has_ended(backend);

		if (step != HTTP_BODY_MALFORMED &&
		    !pages_append(proxy->cache.pages, caching->page, content)) {
			settle(proxy, caching, PAGE_TOO_LARGE);
			return;
		}
		download->body = ahead;
		tcp_consume(proxy->tcp, backend, (uint32_t)(piece.length - rest.length));
		if (step == HTTP_BODY_END || step == HTTP_BODY_TRAILERS ||
		    (has_closed && download->ends_at_close && backend->receive.has_fin))
			settle(proxy, caching, whole);
		else if (step == HTTP_BODY_MALFORMED || has_closed)
			caching_fail(proxy, session, REPLY_BACKEND_FAILED);
		else if (piece.length == 0)
			return;
	}
}

bool caching_pass_stored(struct proxy *proxy, struct session *session)
{
	struct caching *caching = &session->exchange.caching;

	if (LIKELY(caching->role == CACHING_NONE))
		return true;
	fill(proxy, session);
	if (caching->role != CACHING_NONE &&
	    (!send_stored(proxy, session, session->exchange.download.writes_chunks) ||
	     caching->role == CACHING_FILLS))
		return false;
	caching_leave(proxy, session);
	return true;
}

bool caching_outlives_client(struct session *session)
{
	const struct caching *caching = &session->exchange.caching;

	if (!caching->page || (caching->role != CACHING_FETCHES && caching->role != CACHING_FILLS))
		return false;
	session->exchange.keep_alive = false;
	return true;
}
