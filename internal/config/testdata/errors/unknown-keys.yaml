lisen: 127.0.0.1:8080
dataDir: state
colour: blue
token: hunter2
admin: {token:hunter2}
routes:
  - name: a
    path: /a
    asurance: exactly-once
    concurrency: 4
    traget: http://127.0.0.1:9000/
