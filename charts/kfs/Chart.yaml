apiVersion: v2
name: kfs
description: A Kubernetes operator that runs Karpenter on EKS Fargate from one resource
type: application
version: 0.1.0
appVersion: 0.1.0
# The guard is a ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
keywords: [karpenter, eks, fargate, operator]
annotations:
  artifacthub.io/license: Apache-2.0
