groups:
  - name: kfs
    rules:
      - alert: KfsHasNoLeader
        expr: absent(kfs_leader == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No kfs replica leads. Karpenter keeps scaling, but edits are not applied and nothing is repaired.
      - alert: KfsStackStalled
        expr: kfs_condition{type="Stalled"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Stack {{ $labels.stack }} needs a person. `kfs status` names the cause and the fix.
      - alert: KfsStackNotReady
        expr: kfs_condition{type="Ready"} == 0 unless on (stack) kfs_condition{type="Stalled"} == 1
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: Stack {{ $labels.stack }} has been converging for 45 minutes. `kfs status` says what it waits for.
      - alert: KfsNodesAwaitApproval
        expr: kfs_nodes_awaiting_approval > 0
        for: 7d
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} outdated nodes of pool {{ $labels.pool }} have waited a week for `kfs approve`."
      - alert: KfsKeepsRepairing
        expr: sum by (kind) (increase(kfs_repairs_total[1h])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing a {{ $labels.kind }} that kfs manages. The stack's events name it.
      - alert: KfsRolloutBlocked
        expr: kfs_rollout_state{state="Blocked"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The rollout of pool {{ $labels.pool }} stands still. `kfs status` names the cause and the fix.
      - alert: KfsRolloutFailed
        expr: kfs_rollout_state{state="Failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: A step of the rollout of pool {{ $labels.pool }} has failed. `kfs status` shows the evidence.
