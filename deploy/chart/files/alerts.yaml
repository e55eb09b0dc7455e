# For an installation that runs with --cluster. The objectives: 99% of reviews are answered within
# 250 ms, and 99.9% get a verdict.
groups:
  - name: usher
    rules:
      - alert: UsherLatencyFastBurn
        expr: |-
          1 - sum by (namespace, job) (rate(usher_review_duration_seconds_bucket{le="0.25"}[1h]))
            / sum by (namespace, job) (rate(usher_review_duration_seconds_count[1h])) > 14.4 * 0.01
          and
          1 - sum by (namespace, job) (rate(usher_review_duration_seconds_bucket{le="0.25"}[5m]))
            / sum by (namespace, job) (rate(usher_review_duration_seconds_count[5m])) > 14.4 * 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Over 14% of reviews take longer than 250 ms."
          runbook_url: docs/runbook.md#slow-reviews
      - alert: UsherLatencySlowBurn
        expr: |-
          1 - sum by (namespace, job) (rate(usher_review_duration_seconds_bucket{le="0.25"}[6h]))
            / sum by (namespace, job) (rate(usher_review_duration_seconds_count[6h])) > 6 * 0.01
          and
          1 - sum by (namespace, job) (rate(usher_review_duration_seconds_bucket{le="0.25"}[30m]))
            / sum by (namespace, job) (rate(usher_review_duration_seconds_count[30m])) > 6 * 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 6% of reviews take longer than 250 ms."
          runbook_url: docs/runbook.md#slow-reviews
      - alert: UsherErrorFastBurn
        expr: |-
          sum by (namespace, job) (rate(usher_reviews_total{outcome=~"not_now|error|abandoned"}[1h]))
            / sum by (namespace, job) (rate(usher_reviews_total[1h])) > 14.4 * 0.001
          and
          sum by (namespace, job) (rate(usher_reviews_total{outcome=~"not_now|error|abandoned"}[5m]))
            / sum by (namespace, job) (rate(usher_reviews_total[5m])) > 14.4 * 0.001
          and
          sum by (namespace, job) (increase(usher_reviews_total{outcome=~"not_now|error|abandoned"}[1h])) > 20
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Over 1.4% of reviews get no verdict."
          runbook_url: docs/runbook.md#reviews-without-a-verdict
      - alert: UsherErrorSlowBurn
        expr: |-
          sum by (namespace, job) (rate(usher_reviews_total{outcome=~"not_now|error|abandoned"}[6h]))
            / sum by (namespace, job) (rate(usher_reviews_total[6h])) > 6 * 0.001
          and
          sum by (namespace, job) (rate(usher_reviews_total{outcome=~"not_now|error|abandoned"}[30m]))
            / sum by (namespace, job) (rate(usher_reviews_total[30m])) > 6 * 0.001
          and
          sum by (namespace, job) (increase(usher_reviews_total{outcome=~"not_now|error|abandoned"}[6h])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 0.6% of reviews get no verdict."
          runbook_url: docs/runbook.md#reviews-without-a-verdict
      - alert: UsherFailingOpen
        expr: sum by (namespace, job, cause) (rate(usher_fail_open_total[5m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Requests are admitted without being evaluated (cause: {{ $labels.cause }})."
          runbook_url: docs/runbook.md#failing-open
      - alert: UsherNoReplica
        expr: absent(usher_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of Usher can be scraped."
          runbook_url: docs/runbook.md#no-replica
      - alert: UsherNoWorker
        expr: max by (namespace, job) (usher_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running, so no policy can be evaluated."
          runbook_url: docs/runbook.md#no-worker
      - alert: UsherNoLeader
        expr: max by (namespace, job) (usher_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No replica leads."
          runbook_url: docs/runbook.md#no-leader
      - alert: UsherNotRegistered
        expr: max by (namespace, job) (usher_registered) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The webhooks are not registered, so nothing is enforced."
          runbook_url: docs/runbook.md#not-registered
      - alert: UsherNotReached
        expr: min by (namespace, job) (usher_probe_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The API server does not reach Usher."
          runbook_url: docs/runbook.md#not-reached
      - alert: UsherPolicyBroken
        expr: max by (namespace, job, state) (usher_policies_broken) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A policy does not compile and is {{ $labels.state }}."
          runbook_url: docs/runbook.md#broken-policy
      - alert: UsherPolicyFilesRefused
        expr: sum by (namespace, job, pod) (increase(usher_policy_reloads_total{result="error"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} refused a change to its policy files, and kept the policies that it had."
          runbook_url: docs/runbook.md#broken-policy
      - alert: UsherPolicyNotReady
        expr: max by (namespace, job, policy, reason) (usher_policy_not_ready{reason!~"Suspended|Outdated|NotEnforced"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} is not ready ({{ $labels.reason }})."
          runbook_url: docs/runbook.md#policy-not-ready
      - alert: UsherPolicySuspended
        expr: max by (namespace, job, policy) (usher_policy_not_ready{reason="Suspended"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} is suspended."
          runbook_url: docs/runbook.md#policy-not-ready
      - alert: UsherRegistrationFailing
        expr: max by (namespace, job) (usher_registration_failing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The webhook configurations cannot be written, so changes to policies and CAs do not take effect."
          runbook_url: docs/runbook.md#not-registered
      - alert: UsherViewStale
        expr: max by (namespace, job, resource) (usher_view_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A replica cannot watch {{ $labels.resource }}, and uses what it last saw."
          runbook_url: docs/runbook.md#stale-view
      - alert: UsherReplicaBehind
        expr: max by (namespace, job, pod) (usher_replica_behind) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.pod }} is cut off from the API server, and has stopped serving."
          runbook_url: docs/runbook.md#stale-view
      - alert: UsherRolloutStuck
        expr: max by (namespace, job) (usher_rollout_problems) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Some of Usher's own Pods do not start."
          runbook_url: docs/runbook.md#stuck-rollout
      - alert: UsherLogLinesDropped
        expr: sum by (namespace, job, pod) (rate(usher_log_lines_dropped_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing reads the log of {{ $labels.pod }}, so lines are dropped."
          runbook_url: docs/runbook.md#dropped-log-lines
      - alert: UsherCertificateExpiring
        expr: min by (namespace, job, certificate) (usher_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate expires within 14 days."
          runbook_url: docs/runbook.md#certificate-expiry
      - alert: UsherCertificateAboutToExpire
        expr: min by (namespace, job, certificate) (usher_certificate_expiry_timestamp_seconds) - time() < 2 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.certificate }} certificate expires within 2 days."
          runbook_url: docs/runbook.md#certificate-expiry
      - alert: UsherCapacityNearlyFull
        expr: |-
          max by (namespace, job, policy) (usher_capacity{state="used"})
            / max by (namespace, job, policy) (usher_capacity{state="capacity"}) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool of {{ $labels.policy }} is over 90% full."
          runbook_url: docs/runbook.md#capacity-nearly-full
      - alert: UsherGroupNearlyFull
        expr: |-
          max by (namespace, job, policy, group) (usher_group_capacity{state="used"})
            / max by (namespace, job, policy, group) (usher_group_capacity{state="capacity"}) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The group {{ $labels.group }} has used over 90% of its budget in {{ $labels.policy }}."
          runbook_url: docs/runbook.md#capacity-nearly-full
      - alert: UsherExceptionEndingSoon
        expr: max by (namespace, job, scope) (usher_exceptions{state="EndingSoon"}) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "An exception ends soon (scope: {{ $labels.scope }})."
          runbook_url: docs/runbook.md#exception-ending-soon
      - alert: UsherTrustedRootStale
        expr: max by (namespace, job) (usher_trusted_roots_failing) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A trusted root cannot be refreshed, so keyless signatures are verified against an older root."
          runbook_url: docs/runbook.md#stale-trusted-root
      - alert: UsherAccessChecksFailing
        expr: sum by (namespace, job) (rate(usher_access_checks_total{result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Access checks fail, so policies that use the authorizer get no answer."
          runbook_url: docs/runbook.md#failing-access-checks
      - alert: UsherRegistryFailing
        expr: sum by (namespace, job) (rate(usher_image_lookups_total{result="failed"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Calls to a registry keep failing, so new images cannot be verified."
          runbook_url: docs/runbook.md#failing-registry
      - alert: UsherEventsFailing
        expr: sum by (namespace, job) (rate(usher_events_total{result="failed"}[15m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Events cannot be written, so teams do not see why their Pods are refused."
          runbook_url: docs/runbook.md#failing-events
