http_library = static_library('http',
	'additions.c', 'caching.c', 'cors.c',
	'body.c', 'client.c', 'end_finder.c', 'fields.c', 'forward.c', 'json.c', 'lookup.c', 'media.c',
	'multipart.c', 'path.c', 'proxy_protocol.c', 'reply.c', 'request.c', 'response.c', 'scan.c',
	'scan_avx2.c', 'search.c', 'syntax.c', 'urlencoded.c',
	gnu_symbol_visibility: 'hidden', dependencies: dataplane_base)
http = declare_dependency(link_with: http_library, dependencies: dataplane_base)
