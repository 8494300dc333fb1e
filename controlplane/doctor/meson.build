doctor_sources = files('findings.c', 'redis.c', 'surroundings.c', 'tuning.c')
