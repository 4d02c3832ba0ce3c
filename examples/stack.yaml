# A complete stack: Karpenter and CoreDNS on Fargate, and one pool of Spot and On-Demand nodes.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
