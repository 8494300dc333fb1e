proxy_sources = files(
	'dispatch.c', 'health.c', 'orphans.c', 'pooling.c', 'queue.c',
	'handshake.c', 'passage.c',
	'answer.c', 'backend.c', 'cap.c', 'held_body.c', 'proxy.c', 'relay.c', 'request.c', 'roster.c',
	'forwarding.c', 'page_passing.c', 'page_seeking.c', 'pages.c',
	'section.c', 'session.c', 'stop.c', 'succession.c', 'timeouts.c', 'upstream.c')
