# Put in your own port, addresses and backends, then run
#   rushgate doctor -c /etc/rushgate/rushgate.yaml && systemctl enable --now rushgate
# /usr/share/doc/rushgate has the manual and more examples.
dataplane:
  lcores: [2, 3]

ports:
  - driver: dpdk
    device: "0000:3b:00.0"
    addresses: [198.18.0.1/24]
    gateways: [198.18.0.2]

control:
  user: rushgate
  metrics: "127.0.0.1:9470"

pools:
  - name: shop
    servers: ["198.18.0.10:8080"]

services:
  - name: shop
    listen: "198.18.0.1:80"
    pool: shop
    routes:
      - name: buy
        path: "/buy/{item}"
        limits: {per: ip, rate: 5/s}
