redis_sources = files('atlas.c', 'cluster.c', 'connection.c', 'discovery.c', 'family.c',
	'family_warnings.c', 'lineage.c', 'lookup.c', 'masters.c', 'mirror.c', 'restore.c',
	'sentinel.c', 'slots.c', 'station.c', 'stock.c', 'stock_lists.c', 'stream.c', 'sync.c',
	'tracker.c', 'user_sets.c', 'writes.c')
