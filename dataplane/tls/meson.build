tls_sources = files(
	'channel.c', 'keyring.c', 'receive.c', 'send.c', 'terminator.c', 'throttle.c', 'tickets.c',
	'wire.c')
