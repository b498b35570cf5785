rule_files: [alerts.yml]
tests:
  # Instance a has every problem, and b has none.
  - interval: 1m
    input_series:
      - { series: 'up{job="profd",instance="a"}', values: 0x60 }
      - { series: 'up{job="profd",instance="b"}', values: 1x60 }
      - { series: 'profd_samples_total{instance="a"}', values: 0+100x60 }
      - { series: 'profd_samples_lost_total{instance="a"}', values: 0+10x60 }
      - { series: 'profd_samples_total{instance="b"}', values: 0+100x60 }
      - { series: 'profd_samples_lost_total{instance="b"}', values: 0+1x60 }
      - { series: 'profd_store_failures_total{instance="a"}', values: 0+6x60 }
      - { series: 'profd_store_failures_total{instance="b"}', values: 3x60 }
      - { series: 'profd_push_dropped_total{instance="a"}', values: 0+6x60 }
      - { series: 'profd_push_dropped_total{instance="b"}', values: 3x60 }
      - { series: 'profd_activity_cpu_seconds_total{instance="a",process="julia",activity="spin"}', values: 0+90x60 }
      - { series: 'profd_activity_cpu_seconds_total{instance="a",process="julia",activity="gc"}', values: 0+120x60 }
      - { series: 'profd_activity_cpu_seconds_total{instance="b",process="julia",activity="spin"}', values: 0+30x60 }
      - { series: 'profd_activity_cpu_seconds_total{instance="b",process="julia",activity="gc"}', values: 0+20x60 }
      - { series: 'profd_activity_cpu_seconds_total{instance="b",process="julia",activity="work"}', values: 0+60x60 }
    alert_rule_test:
      - alertname: ProfdDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: profd, instance: a }
            exp_annotations: { summary: "profd on a does not answer." }
      - alertname: ProfdLosesSamples
        eval_time: 50m
        exp_alerts:
          - exp_labels: { instance: a }
            exp_annotations: { summary: "profd on a falls behind: lower its frequency." }
      - alertname: ProfdCannotStore
        eval_time: 50m
        exp_alerts:
          - exp_labels: { instance: a }
            exp_annotations: { summary: "profd on a cannot store recordings: free some disk space." }
      - alertname: ProfdCannotPush
        eval_time: 50m
        exp_alerts:
          - exp_labels: { instance: a }
            exp_annotations: { summary: "profd on a drops what it should push: see its log." }
      - alertname: ProcessSpins
        eval_time: 50m
        exp_alerts:
          - exp_labels: { instance: a, process: julia, activity: spin }
            exp_annotations: { summary: "julia on a spends more than a core on spinning." }
      - alertname: ProcessMostlyCollectsGarbage
        eval_time: 50m
        exp_alerts:
          - exp_labels: { instance: a, process: julia }
            exp_annotations: { summary: "julia on a spends most of its time collecting garbage." }
