simulator = executable('simulator',
	'agenda.c', 'bytes.c', 'client.c', 'endpoint.c', 'main.c', 'message.c', 'order.c', 'server.c',
	'world.c', dependencies: harness)
test('simulator', simulator, timeout: 3600)
