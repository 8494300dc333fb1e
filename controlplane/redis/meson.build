redis_sources = files('connection.c', 'lineage.c', 'lookup.c', 'mirror.c', 'restore.c', 'stream.c',
	'sync.c', 'writes.c')
