rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: saturation
    interval: 1m
    input_series:
      - {series: 'executor_workers_active{pool="backlog"}', values: 4x30}
      - {series: 'executor_workers_max{pool="backlog"}', values: 4x30}
      - {series: 'executor_tasks_queued{pool="backlog"}', values: 9x30}
      - {series: 'executor_tasks_blocked{pool="backlog"}', values: 0x30}
      - {series: 'executor_workers_active{pool="blocked"}', values: 4x30}
      - {series: 'executor_workers_max{pool="blocked"}', values: 4x30}
      - {series: 'executor_tasks_queued{pool="blocked"}', values: 0x30}
      - {series: 'executor_tasks_blocked{pool="blocked"}', values: 3x30}
      - {series: 'executor_workers_active{pool="just-enough"}', values: 4x30}
      - {series: 'executor_workers_max{pool="just-enough"}', values: 4x30}
      - {series: 'executor_tasks_queued{pool="just-enough"}', values: 0x30}
      - {series: 'executor_tasks_blocked{pool="just-enough"}', values: 0x30}
      - {series: 'executor_workers_active{pool="not-yet-due"}', values: 1x30}
      - {series: 'executor_workers_max{pool="not-yet-due"}', values: 4x30}
      - {series: 'executor_tasks_queued{pool="not-yet-due"}', values: 900x30}
      - {series: 'executor_tasks_blocked{pool="not-yet-due"}', values: 0x30}
      - {series: 'executor_workers_active{pool="burst"}', values: 4x30}
      - {series: 'executor_workers_max{pool="burst"}', values: 4x30}
      - {series: 'executor_tasks_queued{pool="burst"}', values: 9x5 0x25}
      - {series: 'executor_tasks_blocked{pool="burst"}', values: 0x30}
      - {series: 'executor_saturations_total{pool="no-queue"}', values: 0+50x30}
    alert_rule_test:
      - eval_time: 9m
        alertname: ExecutorPoolSaturated
        exp_alerts: []
      - eval_time: 12m
        alertname: ExecutorPoolSaturated
        exp_alerts:
          - exp_labels: {pool: backlog, severity: warning}
            exp_annotations: {summary: Pool backlog has had more work than workers for 10 minutes.}
          - exp_labels: {pool: blocked, severity: warning}
            exp_annotations: {summary: Pool blocked has had more work than workers for 10 minutes.}
          - exp_labels: {pool: no-queue, severity: warning}
            exp_annotations: {summary: Pool no-queue has had more work than workers for 10 minutes.}

  - name: queue
    interval: 1m
    input_series:
      - {series: 'executor_tasks_queued{pool="high"}', values: 90x30}
      - {series: 'executor_queue_capacity{pool="high"}', values: 100x30}
      - {series: 'executor_tasks_queued{pool="low"}', values: 50x30}
      - {series: 'executor_queue_capacity{pool="low"}', values: 100x30}
      - {series: 'executor_tasks_queued{pool="synchronous"}', values: 0x30}
      - {series: 'executor_queue_capacity{pool="synchronous"}', values: 0x30}
      - {series: 'executor_tasks_queued{pool="unbounded"}', values: 9000x30}
      - {series: 'executor_queue_capacity{pool="unbounded"}', values: Inf Inf Inf Inf Inf Inf Inf Inf}
    alert_rule_test:
      - eval_time: 4m
        alertname: ExecutorQueueNearlyFull
        exp_alerts: []
      - eval_time: 6m
        alertname: ExecutorQueueNearlyFull
        exp_alerts:
          - exp_labels: {pool: high, severity: warning}
            exp_annotations: {summary: The queue of pool high is 90% full.}

  - name: rejections
    interval: 1m
    input_series:
      - {series: 'executor_tasks_rejected_total{pool="full"}', values: 0x4 7x25}
      - {series: 'executor_saturations_total{pool="full"}', values: 0x4 7x25}
      - {series: 'executor_tasks_rejected_total{pool="cancelled"}', values: 0x4 7x25}
      - {series: 'executor_saturations_total{pool="cancelled"}', values: 0x30}
      - {series: 'executor_tasks_rejected_total{pool="restarted"}', values: 7x4 0x25}
      - {series: 'executor_saturations_total{pool="restarted"}', values: 7x4 0x25}
    alert_rule_test:
      - eval_time: 4m
        alertname: ExecutorTasksRejected
        exp_alerts: []
      - eval_time: 6m
        alertname: ExecutorTasksRejected
        exp_alerts:
          - exp_labels: {pool: full, severity: critical}
            exp_annotations: {summary: Pool full is refusing tasks because it is full or shut down.}
      - eval_time: 12m
        alertname: ExecutorTasksRejected
        exp_alerts: []

  - name: discards
    interval: 1m
    input_series:
      - {series: 'executor_tasks_discarded_total{pool="shedding"}', values: 0x4 7x25}
      - {series: 'executor_saturations_total{pool="shedding"}', values: 0x4 7x25}
      - {series: 'executor_pool_info{pool="shedding", kind="pool", state="running", queue="linked", policy="discard-oldest"}', values: 1x30}
      - {series: 'executor_tasks_discarded_total{pool="cancelling"}', values: 0x4 7x25}
      - {series: 'executor_saturations_total{pool="cancelling"}', values: 0x4 7x25}
      - {series: 'executor_pool_info{pool="cancelling", kind="pool", state="running", queue="linked", policy="block"}', values: 1x30}
    alert_rule_test:
      - eval_time: 4m
        alertname: ExecutorTasksDiscarded
        exp_alerts: []
      - eval_time: 6m
        alertname: ExecutorTasksDiscarded
        exp_alerts:
          - exp_labels: {pool: shedding, severity: warning}
            exp_annotations: {summary: Pool shedding is full and dropping tasks.}

  - name: a stuck task
    interval: 1m
    input_series:
      - {series: 'executor_longest_running_seconds{pool="stuck"}', values: 0+60x10 0x20}
      - {series: 'executor_longest_running_seconds{pool="slow"}', values: 200x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: ExecutorTaskStuck
        exp_alerts: []
      - eval_time: 6m
        alertname: ExecutorTaskStuck
        exp_alerts:
          - exp_labels: {pool: stuck, severity: warning}
            exp_annotations: {summary: A task of pool stuck has been running for 6m 0s.}
      - eval_time: 11m
        alertname: ExecutorTaskStuck
        exp_alerts: []
