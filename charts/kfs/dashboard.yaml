# Grafana's dashboard model. The chart turns it into JSON.
uid: kfs
title: Karpenter on Fargate (kfs)
tags: [karpenter, kfs]
schemaVersion: 39
refresh: 1m
time: {from: now-24h, to: now}
templating:
  list:
    - {name: source, label: Prometheus, type: datasource, query: prometheus}
    - name: pool
      label: Pool
      type: query
      datasource: &source {type: prometheus, uid: "${source}"}
      query: label_values(kfs_nodes, pool)
      refresh: 2
      multi: true
      includeAll: true
      allValue: ".*"
      current: {text: All, value: $__all}
panels:
  - id: 1
    title: Rollouts
    type: stat
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 24, h: 4}
    targets:
      - {refId: A, expr: 'sum by (state) (kfs_rollout_state{pool=~"$pool"})', legendFormat: "{{state}}", instant: true}
    fieldConfig:
      defaults: {color: {mode: fixed, fixedColor: text}}
      overrides:
        - matcher: {id: byRegexp, options: Blocked|Failed}
          properties:
            - {id: color, value: {mode: thresholds}}
            - {id: thresholds, value: {mode: absolute, steps: [{color: green, value: null}, {color: red, value: 1}]}}
  - id: 2
    title: State of each rollout
    type: state-timeline
    datasource: *source
    gridPos: {x: 0, "y": 4, w: 12, h: 8}
    targets:
      - {refId: A, expr: 'max by (pool, state) (kfs_rollout_state{pool=~"$pool"}) == 1', legendFormat: "{{pool}}: {{state}}"}
    options: {showValue: never, legend: {showLegend: false}}
    fieldConfig: {defaults: {color: {mode: palette-classic}}}
  - id: 3
    title: Old nodes
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 4, w: 12, h: 8}
    targets:
      - {refId: A, expr: 'max by (pool) (kfs_rollout_nodes_replaced{pool=~"$pool"}) > 0', legendFormat: "{{pool}} replaced"}
      - {refId: B, expr: 'max by (pool) (kfs_rollout_nodes_remaining{pool=~"$pool"}) > 0', legendFormat: "{{pool}} remaining"}
    fieldConfig: &counts {defaults: {min: 0, decimals: 0, custom: {lineInterpolation: stepAfter}}}
  - id: 4
    title: Drift
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 12, w: 12, h: 8}
    targets:
      - {refId: A, expr: 'max by (pool) (kfs_nodes_drifted{pool=~"$pool"})', legendFormat: "{{pool}} drifted"}
      - {refId: B, expr: 'max by (pool) (kfs_nodes_awaiting_approval{pool=~"$pool"}) > 0', legendFormat: "{{pool}} awaiting approval"}
    fieldConfig: *counts
  - id: 5
    title: Age of pinned AMIs
    type: stat
    datasource: *source
    gridPos: {x: 12, "y": 12, w: 8, h: 8}
    targets:
      - {refId: A, expr: max by (class) (kfs_ami_age_seconds), legendFormat: "{{class}}", instant: true}
    options: {textMode: value_and_name}
    fieldConfig:
      defaults:
        unit: s
        # 30 and 90 days
        thresholds: {mode: absolute, steps: [{color: green, value: null}, {color: yellow, value: 2592000}, {color: red, value: 7776000}]}
  - id: 6
    title: Classes with a newer release
    type: stat
    datasource: *source
    gridPos: {x: 20, "y": 12, w: 4, h: 8}
    targets:
      - {refId: A, expr: sum(kfs_ami_release_offered), instant: true}
  - id: 7
    title: Stages
    type: state-timeline
    datasource: *source
    gridPos: {x: 0, "y": 20, w: 24, h: 8}
    targets:
      - {refId: A, expr: 'min by (type) (kfs_condition{type=~".*Ready"})', legendFormat: "{{type}}"}
    fieldConfig:
      defaults:
        mappings:
          - {type: value, options: {"0": {text: Not ready, color: red}, "1": {text: Ready, color: green}}}
