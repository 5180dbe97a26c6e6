# One of any number of nodes that share a Postgres database, behind a balancer.
listen: 127.0.0.1:8080
public_url: https://esb.example.com
trusted_proxies: [127.0.0.1/32]
database: ${DATABASE_URL}
admin:
  listen: 127.0.0.1:8081
  token: ${SOAPGATE_ADMIN_TOKEN}
log: {format: json}

routes:
  - name: orders
    path: /orders
    wsdl: http://127.0.0.1:9000/orders?wsdl
    assurance: exactly-once
    target: http://127.0.0.1:9000/orders
