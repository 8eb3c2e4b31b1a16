pools:
  cart:
    core-size: 20
    max-size: 200
    keep-alive-time: 10
  mail:
    max-size: 4
    queue-capacity: 10000
    policy: caller-runs
    core-timeout: true
  reports:
    core-size: 3
