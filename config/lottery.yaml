# A lottery: one user in fifty may try, and only they can pay. See docs/recipes.md.
ports:
  - driver: xdp
    device: eth1
    addresses: [198.18.0.1/24]
    gateways: [198.18.0.2]

redis:
  url: "redis://127.0.0.1:6379/0"
  stock_key: "stock:{item}"

secret_file: example.secret  # make your own: openssl rand -hex 32

pools:
  - name: shop
    servers: ["198.18.0.10:8080", "198.18.0.11:8080"]

services:
  - name: shop
    listen: "198.18.0.1:80"
    pool: shop
    user: {from: "header:Authorization", verify: jwt, claim: sub}
    routes:
      - name: enter
        path: "/draw/{item}"
        methods: [POST]
        item_format: integer
        open:
          - {from: "2027-01-01T10:00:00+08:00", until: "2027-01-01T10:30:00+08:00"}
        require: [user, purchase_limit]
        limits:
          - {per: user, rate: 1/2s}
        lottery: {admit: 2%}
        token:
          issue: {step: pay, in: "header:St", ttl: 5min}
      - name: pay
        path: "/pay/{item}"
        methods: [POST]
        item_format: integer
        require: [user]
        sold_out: ignore
        token:
          require: {step: pay, in: "header:St", once: true}

responses:
  unlucky:
    body: '{"error":"unlucky","message":"Not this time. Trying again will not change it."}'
