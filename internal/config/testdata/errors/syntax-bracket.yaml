listen: 127.0.0.1:1
trusted_proxies: [10.0.0.1, 10.0.0.2
admin:
  token: hunter2
