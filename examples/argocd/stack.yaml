# clusters/demo/karpenter/stack.yaml in your repository.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
  annotations:
    # Neither a moved file nor a deleted Application deletes the stack.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  clusterName: demo
  # Commit rollout ids here. One that is added by hand may be taken out again by the next sync.
  approvals: []
