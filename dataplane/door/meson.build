door_sources = files(
	'cookie.c', 'door.c', 'refusal.c', 'wordings.c')
