# The fuzzers hold their inputs to the same properties.
http_properties = declare_dependency(
	link_with: static_library('http-properties', 'properties.c', dependencies: http),
	include_directories: '../..', dependencies: http)
http_messages = static_library('http-messages', 'messages.c', dependencies: [http, test_base])

foreach name : ['body', 'client', 'forward', 'json', 'lookup', 'multipart', 'path', 'properties',
		'request', 'response', 'scan']
	test('http-' + name, executable('test-http-' + name, 'test_' + name + '.c',
		link_with: http_messages, dependencies: [http_properties, test_base]), timeout: 120)
endforeach
