tls_sources = files('channel.c', 'keyring.c', 'terminator.c', 'throttle.c', 'tickets.c')
