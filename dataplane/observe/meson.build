observe_sources = files('drain.c', 'sampler.c', 'tap.c')
