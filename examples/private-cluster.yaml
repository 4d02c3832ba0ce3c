# A cluster with no way to the internet or to IAM. docs/private-clusters.md lists what must exist first.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
  # Subnets with no default route are used only when listed.
  subnetIds: [subnet-0123456789abcdef0, subnet-0123456789abcdef1]
  karpenter:
    # The version that the mirror holds.
    version: 1.14.1
    # The operator logs in to private ECR with its own role.
    chart: oci://123456789012.dkr.ecr.us-east-1.amazonaws.com/karpenter/karpenter
    # With no tag here, the chart's tag and digest are kept.
    image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/karpenter/controller
    isolatedVPC: true
  # With all of these supplied, the operator never calls IAM.
  iam:
    controllerRoleArn: arn:aws:iam::123456789012:role/demo-karpenter
    nodeRoleArn: arn:aws:iam::123456789012:role/demo-nodes
    podExecutionRoleArn: arn:aws:iam::123456789012:role/demo-fargate
    instanceProfile: demo-nodes
  interruption:
    queueName: demo-interruptions
