fleet_sources = files('leaving.c')
