# karpenter/demo/stack.yaml in your repository.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
  annotations:
    # Neither a moved file nor a deleted Kustomization deletes the stack.
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  clusterName: demo
  # Commit rollout ids here. One that is added by hand may be taken out again by the next sync.
  approvals: []
