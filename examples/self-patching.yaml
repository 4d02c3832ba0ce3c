# Pools that take each Bottlerocket release by themselves, staging first, and go back if it is bad.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
  rollouts:
    strategy:
      steps: [1, 25%, 100%]
      soak: 10m
      onFailure: Revert
  # A pin belongs to a class. With one each, production launches the old release until it has its turn.
  nodeClasses:
    - name: staging
      ami: bottlerocket@latest
      amiPolicy: {pin: true, minimumAge: 72h}
    - name: production
      ami: bottlerocket@latest
      amiPolicy: {pin: true, minimumAge: 72h}
  nodePools:
    - name: staging
      nodeClass: staging
      rollout: Automatic
      spec:
        template:
          spec:
            taints:
              - {key: environment, value: staging, effect: NoSchedule}
    - name: production
      nodeClass: production
      rollout: Automatic
      strategy:
        after: [staging]
        windows:
          - {schedule: "0 2 * * 1-4", duration: 4h, timeZone: Europe/Berlin}
        # Name a CloudWatch alarm of your own. No step passes while it is missing.
        alarms: [api-5xx]
