observe_sources = files('sampler.c', 'tap.c')
