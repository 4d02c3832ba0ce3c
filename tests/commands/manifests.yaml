apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
  labels:
    team: web
    app.kubernetes.io/managed-by: Helm
    kustomize.toolkit.fluxcd.io/name: nodes
  annotations:
    owner: platform
    argocd.argoproj.io/tracking-id: nodes:karpenter.sh/NodePool:web
    karpenter.sh/nodepool-hash: "123"
spec:
  template:
    metadata:
      labels:
        spot: "no"
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: general
      requirements:
        - key: karpenter.k8s.aws/instance-generation
          operator: Gt
          values: ["4"]
      taints: []
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: general
spec:
  role: KarpenterNodeRole-demo
  amiSelectorTerms:
    - alias: al2023@v20260101
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: demo
  securityGroupSelectorTerms:
    - id: sg-1
  detailedMonitoring: false
  kubelet: {}
  userData: |
    #!/bin/bash
    echo "$HOME: ready"
