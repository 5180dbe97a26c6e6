listen: [127.0.0.1:8080]
admin: token:hunter2
limits:
  - max_depth: 10
data_dir:
public_url: ""
log: {level: {a: b}}
routes:
  - orders
  - {}
  - name: “a”
    path: /a
    match: {namespaces: "urn:a"}
    reliable_messaging: true
    target: {concurrency: 1}
  - name: *nowhere
    path: !env PATH
    target: http://127.0.0.1:9000/
    target: http://127.0.0.1:9001/
---
listen: 127.0.0.1:1
