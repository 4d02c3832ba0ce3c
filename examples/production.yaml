# Pinned versions, logs, and a pool for each kind of work.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
  tags:
    team: platform
  karpenter:
    version: 1.14.1
    # With the 256 MB that Fargate adds, this fits its size of 1 vCPU and 3 GB.
    resources: {cpu: "1", memory: 2700Mi}
  fargate:
    logging: {logGroup: /eks/demo/fargate, retentionDays: 30}
  nodeClasses:
    - name: default
      # A new AMI marks nodes as drifted. Those of Manual pools then await approval.
      ami: bottlerocket@latest
      spec:
        tags: {team: platform}
    - name: large-disk
      ami: al2023@latest
      spec:
        tags: {team: platform}
        blockDeviceMappings:
          - deviceName: /dev/xvda
            ebs: {volumeSize: 200Gi, volumeType: gp3, encrypted: true}
  nodePools:
    # Services. An approved rollout replaces a tenth at a time, and no busy node in office hours (UTC).
    - name: general
      architectures: [amd64, arm64]
      spec:
        weight: 50
        limits: {cpu: "500"}
        disruption:
          consolidationPolicy: WhenEmptyOrUnderutilized
          consolidateAfter: 10m
          budgets:
            - nodes: 10%
            - {nodes: "0", schedule: 0 8 * * mon-fri, duration: 10h, reasons: [Drifted, Underutilized]}
    # Databases. Nodes launched from this spec never expire, and are consolidated only when empty.
    - name: stateful
      nodeClass: large-disk
      capacityTypes: [on-demand]
      spec:
        limits: {cpu: "128"}
        template:
          metadata:
            labels: {workload: stateful}
          spec:
            expireAfter: Never
            taints:
              - {key: workload, value: stateful, effect: NoSchedule}
        disruption:
          consolidationPolicy: WhenEmpty
          consolidateAfter: 30m
          budgets:
            - nodes: "1"
    # Jobs that can start again, so edits roll without approval.
    - name: batch
      capacityTypes: [spot]
      rollout: Automatic
      spec:
        template:
          spec:
            taints:
              - {key: workload, value: batch, effect: NoSchedule}
        disruption:
          consolidationPolicy: WhenEmpty
          consolidateAfter: 1m
    # Listing requirements drops the default ones, and the default limit.
    - name: gpu
      nodeClass: large-disk
      capacityTypes: [on-demand]
      architectures: [amd64]
      spec:
        limits: {nvidia.com/gpu: "8"}
        template:
          spec:
            requirements:
              - {key: karpenter.k8s.aws/instance-family, operator: In, values: [g5, g6]}
            taints:
              - {key: nvidia.com/gpu, effect: NoSchedule}
