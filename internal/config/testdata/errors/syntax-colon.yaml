admin:
  token: hunter2: x
