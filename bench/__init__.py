"""The benchmark: the gateway beside a loop that only bounces frames. `bench/run` starts it."""
