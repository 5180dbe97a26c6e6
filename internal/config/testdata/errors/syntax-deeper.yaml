routes:
  - name: a
    path: /a
      target: http://127.0.0.1:9000/
