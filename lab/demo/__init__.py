"""A flash sale in the lab: a crowd, Rushgate, a shop and Redis. scripts/demo.sh runs it."""
