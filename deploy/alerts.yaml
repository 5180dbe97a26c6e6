# Prometheus rules. docs/operations.md says what to do on each.
groups:
  - name: soapgate
    rules:
      - alert: SoapgateDown
        expr: up{job="soapgate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: SoapgateStoreDown
        expr: soapgate_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach its store, or has no room in it."}
      - alert: SoapgateBacklogIsOld
        expr: max by (queue) (soapgate_oldest_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A message has waited {{ $value | humanizeDuration }} in {{ $labels.queue }}."}
      - alert: SoapgateDeadLetters
        expr: max by (queue) (soapgate_dead_letters) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.queue }} has {{ $value }} dead letters."}
      - alert: SoapgateServerErrors
        expr: sum by (route) (rate(soapgate_requests_total{status=~"502|503|504"}[5m])) / sum by (route) (rate(soapgate_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.route }} fail."}
      - alert: SoapgateRouteFailing
        expr: max by (route) (soapgate_route_state{state="failing"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The route {{ $labels.route }} is failing."}
      - alert: SoapgateRouteLeftPaused
        expr: max by (route) (soapgate_route_state{state="paused"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The route {{ $labels.route }} has been paused for an hour."}
      - alert: SoapgateTargetDown
        expr: min by (route, member) (soapgate_target_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.member }}, a target of {{ $labels.route }}, is down."}
      - alert: SoapgateCredentialsRefused
        expr: max by (route) (soapgate_credentials_refused) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The gateway's credentials for the target of {{ $labels.route }} are refused."}
      - alert: SoapgateNotificationsDropped
        expr: sum(increase(soapgate_notifications_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: Subscribers have missed notifications.}
      - alert: SoapgateArchiveLosesCalls
        expr: sum by (route) (increase(soapgate_archive_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Calls of {{ $labels.route }} are missing from the archive."}
      - alert: SoapgateCertificateExpires
        expr: min by (use) (soapgate_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.use }} has expired, or expires within 30 days."}
      - alert: SoapgateBusNotConsumed
        expr: sum by (broker, destination) (soapgate_jms_consumers) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No node consumes {{ $labels.destination }}."}
      - alert: SoapgateReloadRefused
        expr: soapgate_last_reload_successful == 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} runs an old configuration."}
      - alert: SoapgateSubscriberFailing
        expr: max(soapgate_attention{kind="subscription"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Subscriptions that are failing or suspended: {{ $value }}."}
      - alert: SoapgateSequenceStuck
        expr: max(soapgate_attention{kind="sequence"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Sequences that wait for a missing message: {{ $value }}."}
      - alert: SoapgateNodeSilent
        expr: max(soapgate_attention{kind="node"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Nodes that no longer report: {{ $value }}."}
      - alert: SoapgateConfigurationsDiffer
        expr: max(soapgate_attention{kind="configuration"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The nodes run different configurations."}
      - alert: SoapgateAgreementEnds
        expr: max(soapgate_attention{kind="agreement"}) > 0
        labels: {severity: warning}
        annotations: {summary: "An ebMS agreement is not in force, or ends within 30 days."}
