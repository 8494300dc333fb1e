# A drop for those who reserved, with a captcha under load. See docs/recipes.md.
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
    user: {from: "cookie:session", verify: jwt}
    routes:
      - name: reserve
        path: "/drop/{item}/reserve"
        methods: [POST]
        open:
          - {zone: Europe/Paris, from: "2027-03-20 10:00", until: "2027-03-27 10:00"}
        require: [user]
        sold_out: ignore
        limits:
          - {per: user, rate: 3/min, burst: 3}
      - name: buy
        path: "/drop/{item}/buy"
        methods: [POST]
        open:
          - {zone: Europe/Paris, from: "2027-03-28 10:00", until: "2027-03-28 12:00"}
        require: [reservation, purchase_limit]
        token:
          require: {step: captcha, in: "form:captcha", once: true, when: busy}
        limits:
          - {per: user, rate: 1/5s}
        stock: {factor: 2}

blacklist:
  files: [blacklist.txt]
  action: disguise

responses:
  login_required:
    redirect: "/login?next={target}"
