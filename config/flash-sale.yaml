# A flash sale twice a day, on a box with an outside and an inside NIC. See docs/recipes.md.
dataplane:
  lcores: [2, 3]

ports:
  - driver: dpdk
    device: "0000:3b:00.0"
    addresses: [198.18.0.1/24, "2001:db8::1/64"]
    gateways: [198.18.0.2, "fe80::1"]
  - driver: dpdk
    device: "0000:3b:00.1"
    addresses: [198.18.1.1/24]
    vlan: 20

control:
  socket: /run/rushgate/control.sock
  state_dir: /var/lib/rushgate
  metrics: "127.0.0.1:9470"

redis:
  url: "redis://127.0.0.1:6379/0"
  stock_key: "stock:{item}:{slot:%Y%m%d%H%M}"
  missing_stock: sold_out

secret_file: example.secret  # make your own: openssl rand -hex 32

blacklist:
  files: [blacklist.txt]
  action: drop

allowlist:
  entries: [198.19.200.0/24]  # the office

pools:
  - name: orders
    servers: ["198.18.1.10:8080", "198.18.1.11:8080"]
  - name: pages
    servers: ["198.18.1.20:8080"]

services:
  - name: shop
    listen: ["198.18.0.1:80", "[2001:db8::1]:80"]
    pool: pages
    user: {from: "cookie:uid", verify: signed}
    trusted_proxies: [198.19.0.0/24]  # the CDN
    limits:
      - {per: ip, rate: 200/s}
    ban: {per: user, after: 100, within: 10s, for: 10min}
    routes:
      - name: buy
        path: /buy
        methods: [POST]
        hosts: [shop.example]
        item: ["query:sku", "json:sku"]
        item_format: integer
        pool: orders
        open:
          - {zone: Asia/Shanghai, days: [wed, fri], times: ["10:00-11:00", "20:00-21:00"]}
        require:
          - user
          - purchase_limit
          - {from: "json:quantity", format: integer, min: 1, max: 2}
        limits:
          - {per: [user, item], rate: 1/5s, burst: 1}
          - {per: item, rate: 500/s}
        stock: {factor: 3, window: 1s}
      - name: page
        path: "/sale/{item}"
        sold_out: ignore
        cache: 1s  # users who are logged in share it only if it says `Cache-Control: public`
      - name: static
        path: "/static/*"

responses:
  sold_out:
    status: 410
    body: '{"error":"sold_out","message":"All gone. Thank you for trying."}'

timeouts:
  backend: 10s
