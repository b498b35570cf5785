groups:
  - name: profd
    rules:
      - alert: ProfdDown
        expr: up{job="profd"} == 0
        for: 5m
        annotations:
          summary: "profd on {{ $labels.instance }} does not answer."
      - alert: ProfdLosesSamples
        expr: >
          sum by (instance) (rate(profd_samples_lost_total[10m]))
          > 0.05 * sum by (instance) (rate(profd_samples_total[10m]))
        for: 15m
        annotations:
          summary: "profd on {{ $labels.instance }} falls behind: lower its frequency."
      - alert: ProfdCannotStore
        expr: increase(profd_store_failures_total[10m]) > 0
        for: 10m
        annotations:
          summary: "profd on {{ $labels.instance }} cannot store recordings: free some disk space."
      - alert: ProfdCannotPush
        expr: sum by (instance) (increase(profd_push_dropped_total[10m])) > 0
        for: 10m
        annotations:
          summary: "profd on {{ $labels.instance }} drops what it should push: see its log."
      - alert: ProcessSpins
        expr: rate(profd_activity_cpu_seconds_total{activity="spin"}[10m]) > 1
        for: 30m
        annotations:
          summary: "{{ $labels.process }} on {{ $labels.instance }} spends more than a core on spinning."
      - alert: ProcessMostlyCollectsGarbage
        expr: >
          sum by (instance, process) (rate(profd_activity_cpu_seconds_total{activity="gc"}[10m]))
          > 0.5 * sum by (instance, process) (rate(profd_activity_cpu_seconds_total[10m])) > 0.25
        for: 30m
        annotations:
          summary: "{{ $labels.process }} on {{ $labels.instance }} spends most of its time collecting garbage."
