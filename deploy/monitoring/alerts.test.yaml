# promtool test rules deploy/monitoring/alerts.test.yaml
# Each case is healthy for an hour, faulty for two, then healthy again.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: UsherLatencyFastBurn
    interval: 1m
    input_series:
      - series: 'usher_review_duration_seconds_bucket{le="0.25"}'
        values: '0+1000x59 60000+500x119 120000+1000x60'
      - series: 'usher_review_duration_seconds_count'
        values: '0+1000x240'
    alert_rule_test:
      - {alertname: UsherLatencyFastBurn, eval_time: 59m, exp_alerts: []}
      - alertname: UsherLatencyFastBurn
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Over 14% of reviews take longer than 250 ms."
              runbook_url: docs/runbook.md#slow-reviews
      - {alertname: UsherLatencyFastBurn, eval_time: 230m, exp_alerts: []}
  - name: UsherLatencySlowBurn
    interval: 1m
    input_series:
      - series: 'usher_review_duration_seconds_bucket{le="0.25"}'
        values: '0+1000x59 60000+870x119 164400+1000x60'
      - series: 'usher_review_duration_seconds_count'
        values: '0+1000x240'
    alert_rule_test:
      - {alertname: UsherLatencySlowBurn, eval_time: 59m, exp_alerts: []}
      - alertname: UsherLatencySlowBurn
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Over 6% of reviews take longer than 250 ms."
              runbook_url: docs/runbook.md#slow-reviews
      - {alertname: UsherLatencySlowBurn, eval_time: 230m, exp_alerts: []}
  - name: UsherErrorFastBurn
    interval: 1m
    input_series:
      - series: 'usher_reviews_total{outcome="not_now"}'
        values: '0x59 0+50x119 6000x60'
      - series: 'usher_reviews_total{outcome="allowed"}'
        values: '0+1000x240'
    alert_rule_test:
      - {alertname: UsherErrorFastBurn, eval_time: 59m, exp_alerts: []}
      - alertname: UsherErrorFastBurn
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Over 1.4% of reviews get no verdict."
              runbook_url: docs/runbook.md#reviews-without-a-verdict
      - {alertname: UsherErrorFastBurn, eval_time: 230m, exp_alerts: []}
  - name: UsherErrorSlowBurn
    interval: 1m
    input_series:
      - series: 'usher_reviews_total{outcome="not_now"}'
        values: '0x59 0+13x119 1560x60'
      - series: 'usher_reviews_total{outcome="allowed"}'
        values: '0+1000x240'
    alert_rule_test:
      - {alertname: UsherErrorSlowBurn, eval_time: 59m, exp_alerts: []}
      - alertname: UsherErrorSlowBurn
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Over 0.6% of reviews get no verdict."
              runbook_url: docs/runbook.md#reviews-without-a-verdict
      - {alertname: UsherErrorSlowBurn, eval_time: 230m, exp_alerts: []}
  - name: UsherFailingOpen
    interval: 1m
    input_series:
      - series: 'usher_fail_open_total{cause="deadline"}'
        values: '0x59 0+1x119 120x60'
    alert_rule_test:
      - {alertname: UsherFailingOpen, eval_time: 59m, exp_alerts: []}
      - alertname: UsherFailingOpen
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, cause: deadline}
            exp_annotations:
              summary: "Requests are admitted without being evaluated (cause: deadline)."
              runbook_url: docs/runbook.md#failing-open
      - {alertname: UsherFailingOpen, eval_time: 230m, exp_alerts: []}
  - name: UsherNoReplica
    interval: 1m
    input_series:
      - series: 'usher_leader'
        values: '1x59 stale _x119 1x60'
    alert_rule_test:
      - {alertname: UsherNoReplica, eval_time: 59m, exp_alerts: []}
      - alertname: UsherNoReplica
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica of Usher can be scraped."
              runbook_url: docs/runbook.md#no-replica
      - {alertname: UsherNoReplica, eval_time: 230m, exp_alerts: []}
  - name: UsherNoWorker
    interval: 1m
    input_series:
      - series: 'usher_workers'
        values: '3x59 0x119 3x60'
    alert_rule_test:
      - {alertname: UsherNoWorker, eval_time: 59m, exp_alerts: []}
      - alertname: UsherNoWorker
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker is running, so no policy can be evaluated."
              runbook_url: docs/runbook.md#no-worker
      - {alertname: UsherNoWorker, eval_time: 230m, exp_alerts: []}
  - name: UsherNoLeader
    interval: 1m
    input_series:
      - series: 'usher_leader{pod="a"}'
        values: '1x59 0x119 1x60'
      - series: 'usher_leader{pod="b"}'
        values: '0x240'
    alert_rule_test:
      - {alertname: UsherNoLeader, eval_time: 59m, exp_alerts: []}
      - alertname: UsherNoLeader
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No replica leads."
              runbook_url: docs/runbook.md#no-leader
      - {alertname: UsherNoLeader, eval_time: 230m, exp_alerts: []}
  - name: UsherNotRegistered
    interval: 1m
    input_series:
      - series: 'usher_registered'
        values: '1x59 0x119 1x60'
    alert_rule_test:
      - {alertname: UsherNotRegistered, eval_time: 59m, exp_alerts: []}
      - alertname: UsherNotRegistered
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The webhooks are not registered, so nothing is enforced."
              runbook_url: docs/runbook.md#not-registered
      - {alertname: UsherNotRegistered, eval_time: 230m, exp_alerts: []}
  - name: UsherNotReached
    interval: 1m
    input_series:
      - series: 'usher_probe_age_seconds'
        values: '10x59 70+60x119 10x60'
    alert_rule_test:
      - {alertname: UsherNotReached, eval_time: 59m, exp_alerts: []}
      - alertname: UsherNotReached
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The API server does not reach Usher."
              runbook_url: docs/runbook.md#not-reached
      - {alertname: UsherNotReached, eval_time: 230m, exp_alerts: []}
  - name: UsherPolicyBroken
    interval: 1m
    input_series:
      - series: 'usher_policies_broken{state="outdated"}'
        values: '0x59 1x119 0x60'
    alert_rule_test:
      - {alertname: UsherPolicyBroken, eval_time: 59m, exp_alerts: []}
      - alertname: UsherPolicyBroken
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, state: outdated}
            exp_annotations:
              summary: "A policy does not compile and is outdated."
              runbook_url: docs/runbook.md#broken-policy
      - {alertname: UsherPolicyBroken, eval_time: 230m, exp_alerts: []}
  - name: UsherPolicyNotReady
    interval: 1m
    input_series:
      - series: 'usher_policy_not_ready{policy="limits",reason="MissingObjects"}'
        values: '_x60 1x119 stale _x60'
    alert_rule_test:
      - {alertname: UsherPolicyNotReady, eval_time: 59m, exp_alerts: []}
      - alertname: UsherPolicyNotReady
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, policy: limits, reason: MissingObjects}
            exp_annotations:
              summary: "The policy limits is not ready (MissingObjects)."
              runbook_url: docs/runbook.md#policy-not-ready
      - {alertname: UsherPolicyNotReady, eval_time: 230m, exp_alerts: []}
  - name: UsherPolicySuspended
    interval: 1m
    input_series:
      - series: 'usher_policy_not_ready{policy="limits",reason="Suspended"}'
        values: '_x60 1x119 stale _x60'
    alert_rule_test:
      - {alertname: UsherPolicySuspended, eval_time: 59m, exp_alerts: []}
      - alertname: UsherPolicySuspended
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, policy: limits}
            exp_annotations:
              summary: "The policy limits is suspended."
              runbook_url: docs/runbook.md#policy-not-ready
      - {alertname: UsherPolicySuspended, eval_time: 230m, exp_alerts: []}
  - name: UsherRegistrationFailing
    interval: 1m
    input_series:
      - series: 'usher_registration_failing'
        values: '0x59 1x119 0x60'
    alert_rule_test:
      - {alertname: UsherRegistrationFailing, eval_time: 59m, exp_alerts: []}
      - alertname: UsherRegistrationFailing
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The webhook configurations cannot be written, so changes to policies and CAs do not take effect."
              runbook_url: docs/runbook.md#not-registered
      - {alertname: UsherRegistrationFailing, eval_time: 230m, exp_alerts: []}
  - name: UsherViewStale
    interval: 1m
    input_series:
      - series: 'usher_view_age_seconds{resource="namespaces"}'
        values: '5x59 70+60x119 5x60'
    alert_rule_test:
      - {alertname: UsherViewStale, eval_time: 59m, exp_alerts: []}
      - alertname: UsherViewStale
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, resource: namespaces}
            exp_annotations:
              summary: "A replica cannot watch namespaces, and uses what it last saw."
              runbook_url: docs/runbook.md#stale-view
      - {alertname: UsherViewStale, eval_time: 230m, exp_alerts: []}
  - name: UsherReplicaBehind
    interval: 1m
    input_series:
      - series: 'usher_replica_behind{pod="a"}'
        values: '0x59 1x119 0x60'
    alert_rule_test:
      - {alertname: UsherReplicaBehind, eval_time: 59m, exp_alerts: []}
      - alertname: UsherReplicaBehind
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: "The replica a is cut off from the API server, and has stopped serving."
              runbook_url: docs/runbook.md#stale-view
      - {alertname: UsherReplicaBehind, eval_time: 230m, exp_alerts: []}
  - name: UsherRolloutStuck
    interval: 1m
    input_series:
      - series: 'usher_rollout_problems'
        values: '0x59 1x119 0x60'
    alert_rule_test:
      - {alertname: UsherRolloutStuck, eval_time: 59m, exp_alerts: []}
      - alertname: UsherRolloutStuck
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Some of Usher's own Pods do not start."
              runbook_url: docs/runbook.md#stuck-rollout
      - {alertname: UsherRolloutStuck, eval_time: 230m, exp_alerts: []}
  - name: UsherPolicyFilesRefused
    interval: 1m
    input_series:
      - series: 'usher_policy_reloads_total{pod="a",result="error"}'
        values: '0x149 1x90'
    alert_rule_test:
      - {alertname: UsherPolicyFilesRefused, eval_time: 59m, exp_alerts: []}
      - alertname: UsherPolicyFilesRefused
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: "a refused a change to its policy files, and kept the policies that it had."
              runbook_url: docs/runbook.md#broken-policy
      - {alertname: UsherPolicyFilesRefused, eval_time: 230m, exp_alerts: []}
  - name: UsherLogLinesDropped
    interval: 1m
    input_series:
      - series: 'usher_log_lines_dropped_total{pod="a"}'
        values: '0x59 0+5x119 600x60'
    alert_rule_test:
      - {alertname: UsherLogLinesDropped, eval_time: 59m, exp_alerts: []}
      - alertname: UsherLogLinesDropped
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: "Nothing reads the log of a, so lines are dropped."
              runbook_url: docs/runbook.md#dropped-log-lines
      - {alertname: UsherLogLinesDropped, eval_time: 230m, exp_alerts: []}
  - name: UsherCertificateExpiring
    interval: 1m
    input_series:
      - series: 'usher_certificate_expiry_timestamp_seconds{certificate="serving"}'
        values: '7776000x59 864000x119 7776000x60'
    alert_rule_test:
      - {alertname: UsherCertificateExpiring, eval_time: 59m, exp_alerts: []}
      - alertname: UsherCertificateExpiring
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, certificate: serving}
            exp_annotations:
              summary: "The serving certificate expires within 14 days."
              runbook_url: docs/runbook.md#certificate-expiry
      - {alertname: UsherCertificateExpiring, eval_time: 230m, exp_alerts: []}
  - name: UsherCertificateAboutToExpire
    interval: 1m
    input_series:
      - series: 'usher_certificate_expiry_timestamp_seconds{certificate="serving"}'
        values: '7776000x59 86400x119 7776000x60'
    alert_rule_test:
      - {alertname: UsherCertificateAboutToExpire, eval_time: 59m, exp_alerts: []}
      - alertname: UsherCertificateAboutToExpire
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: critical, certificate: serving}
            exp_annotations:
              summary: "The serving certificate expires within 2 days."
              runbook_url: docs/runbook.md#certificate-expiry
      - {alertname: UsherCertificateAboutToExpire, eval_time: 230m, exp_alerts: []}
  - name: UsherCapacityNearlyFull
    interval: 1m
    input_series:
      - series: 'usher_capacity{policy="gpu-pool",state="used"}'
        values: '50x59 95x119 50x60'
      - series: 'usher_capacity{policy="gpu-pool",state="capacity"}'
        values: '100x240'
      - series: 'usher_group_capacity{policy="gpu-budgets",group="research",state="used"}'
        values: '4x59 8x180'
      - series: 'usher_group_capacity{policy="gpu-budgets",group="research",state="capacity"}'
        values: '8x240'
    alert_rule_test:
      - {alertname: UsherGroupNearlyFull, eval_time: 59m, exp_alerts: []}
      - alertname: UsherGroupNearlyFull
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: info, policy: gpu-budgets, group: research}
            exp_annotations:
              summary: "The group research has used over 90% of its budget in gpu-budgets."
              runbook_url: docs/runbook.md#capacity-nearly-full
      - {alertname: UsherCapacityNearlyFull, eval_time: 59m, exp_alerts: []}
      - alertname: UsherCapacityNearlyFull
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning, policy: gpu-pool}
            exp_annotations:
              summary: "The pool of gpu-pool is over 90% full."
              runbook_url: docs/runbook.md#capacity-nearly-full
      - {alertname: UsherCapacityNearlyFull, eval_time: 230m, exp_alerts: []}
  - name: UsherExceptionEndingSoon
    interval: 1m
    input_series:
      - series: 'usher_exceptions{scope="cluster",state="EndingSoon"}'
        values: '0x59 1x119 0x60'
    alert_rule_test:
      - {alertname: UsherExceptionEndingSoon, eval_time: 59m, exp_alerts: []}
      - alertname: UsherExceptionEndingSoon
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: info, scope: cluster}
            exp_annotations:
              summary: "An exception ends soon (scope: cluster)."
              runbook_url: docs/runbook.md#exception-ending-soon
      - {alertname: UsherExceptionEndingSoon, eval_time: 230m, exp_alerts: []}
  - name: UsherTrustedRootStale
    interval: 1m
    input_series:
      - series: 'usher_trusted_roots_failing'
        values: '0x59 1x119 0x60'
    alert_rule_test:
      - {alertname: UsherTrustedRootStale, eval_time: 59m, exp_alerts: []}
      - alertname: UsherTrustedRootStale
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A trusted root cannot be refreshed, so keyless signatures are verified against an older root."
              runbook_url: docs/runbook.md#stale-trusted-root
      - {alertname: UsherTrustedRootStale, eval_time: 230m, exp_alerts: []}
  - name: UsherAccessChecksFailing
    interval: 1m
    input_series:
      - series: 'usher_access_checks_total{result="failed"}'
        values: '0x59 0+1x119 119x60'
    alert_rule_test:
      - {alertname: UsherAccessChecksFailing, eval_time: 59m, exp_alerts: []}
      - alertname: UsherAccessChecksFailing
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Access checks fail, so policies that use the authorizer get no answer."
              runbook_url: docs/runbook.md#failing-access-checks
      - {alertname: UsherAccessChecksFailing, eval_time: 230m, exp_alerts: []}
  - name: UsherRegistryFailing
    interval: 1m
    input_series:
      - series: 'usher_image_lookups_total{result="failed"}'
        values: '0x59 0+1x119 119x60'
    alert_rule_test:
      - {alertname: UsherRegistryFailing, eval_time: 59m, exp_alerts: []}
      - alertname: UsherRegistryFailing
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Calls to a registry keep failing, so new images cannot be verified."
              runbook_url: docs/runbook.md#failing-registry
      - {alertname: UsherRegistryFailing, eval_time: 230m, exp_alerts: []}
  - name: UsherEventsFailing
    interval: 1m
    input_series:
      - series: 'usher_events_total{result="failed"}'
        values: '0x59 0+1x119 119x60'
    alert_rule_test:
      - {alertname: UsherEventsFailing, eval_time: 59m, exp_alerts: []}
      - alertname: UsherEventsFailing
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "Events cannot be written, so teams do not see why their Pods are refused."
              runbook_url: docs/runbook.md#failing-events
      - {alertname: UsherEventsFailing, eval_time: 230m, exp_alerts: []}
