/* A valid configuration in parts, a line each, so that a test replaces only what it is about. */
#pragma once

#define PORTS "ports: {device: nic, addresses: [198.18.0.1/24]}\n"
#define POOLS "pools: {name: shop, servers: '198.18.0.10:8080'}\n"
#define SERVICE(keys) "services: {name: shop, listen: '198.18.0.1:80', pool: shop, " keys "}\n"

#define WITH_PORTS(ports) "ports: " ports "\n" POOLS SERVICE("")
#define WITH_POOLS(pools) PORTS "pools: " pools "\n" SERVICE("")
#define WITH_SERVICE(keys) PORTS POOLS SERVICE(keys)
#define WITH_ROUTES(routes) WITH_SERVICE("routes: [" routes "]")
#define WITH_LIMIT(keys) WITH_SERVICE("limits: {" keys "}")
#define WITH(lines) WITH_SERVICE("") lines "\n"
