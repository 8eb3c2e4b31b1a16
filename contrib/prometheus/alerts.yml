# Alert rules for the series of executorprom.Collector. The thresholds are a start: fit them to your tasks.
groups:
  - name: executor
    rules:
      # The second half catches pools with no queue, where work is turned away instead of waiting.
      - alert: ExecutorPoolSaturated
        expr: |
          (
            executor_workers_active >= executor_workers_max
            and executor_tasks_queued + executor_tasks_blocked > 0
          )
          or rate(executor_saturations_total[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} has had more work than workers for 10 minutes.

      # A pool grows beyond its core size only when its queue is full, so this can fire on its own.
      - alert: ExecutorQueueNearlyFull
        expr: executor_tasks_queued / (executor_queue_capacity > 0) > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The queue of pool {{ $labels.pool }} is {{ $value | humanizePercentage }} full.

      # A task whose context had already ended is refused too, which is no fault of the pool.
      - alert: ExecutorTasksRejected
        expr: |
          rate(executor_tasks_rejected_total[5m]) > 0
          and rate(executor_saturations_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Pool {{ $labels.pool }} is refusing tasks because it is full or shut down.

      # Under other policies, a discarded task is one that the application cancelled or removed.
      - alert: ExecutorTasksDiscarded
        expr: |
          rate(executor_tasks_discarded_total[5m]) > 0
          and rate(executor_saturations_total[5m]) > 0
          and ignoring (kind, state, queue, policy) executor_pool_info{policy=~"discard.*"}
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} is full and dropping tasks.

      - alert: ExecutorTaskStuck
        expr: executor_longest_running_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: A task of pool {{ $labels.pool }} has been running for {{ $value | humanizeDuration }}.
