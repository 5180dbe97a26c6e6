listen: 8080
public_url: esb.example.com
trusted_proxies: [proxy.example, 10.0.0.0/33]
database: mysql://root:hunter2@localhost/db
admin: {listen: "127.0.0.1:70000", token: hunter2 hunter2}
callbacks:
  allow:
    - dealer.example
    - https://a*.dealer.example/
    - https://dealer.example/*
    - https://me:hunter2@dealer.example/
  concurrency: 0
limits: {max_message_size: 64M, max_depth: 2.5, read_timeout: 30}
retention: {duplicates: 1M, history: 99999d}
log: {level: loud}
routes:
  - name: my orders
    path: orders
    match: {action: "urn:*:place"}
    sender_fault_status: 200
    assurance: exactly-one
    ordered: maybe
    ttl: 0s
    max_backlog: 1,000
    retry: {max: -1, faults: ["{urn:a}Busy"]}
    target: {url: "http://me:hunter2@127.0.0.1/", to: erp, soap: 1.3}
  - name: b
    path: /b/{id}
    wsdl: ftp://example.com/b.wsdl
    target: 127.0.0.1:9000?key=hunter2
  - name: c
    path: /c/../d
    target: http://me:hun/ter2@127.0.0.1/
