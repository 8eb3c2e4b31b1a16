# Edit this file while the service runs. Each pool's load peaks a little above what its first
# max-size can do, so raising that cures it.
pools:
  # Queues a little, then grows, then sheds load.
  cart:
    core-size: 20
    max-size: 40
    keep-alive-time: 10
    queue-capacity: 100

  # Has no queue: a task starts at once, or is refused.
  search:
    core-size: 4
    max-size: 32
    keep-alive-time: 5s
    queue: synchronous

  # Refuses nothing: a full queue slows the submitter down.
  mail:
    core-size: 8
    max-size: 8
    queue-capacity: 50
    policy: caller-runs
