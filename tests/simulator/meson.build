simulator = executable('simulator',
	'agenda.c', 'bytes.c', 'client.c', 'endpoint.c', 'main.c', 'message.c', 'order.c', 'server.c',
	'world.c', dependencies: harness)
# The longest test starts first, and the others run beside it.
test('simulator', simulator, timeout: 3600, priority: 1)
