# For the chart aws-load-balancer-controller, installed in kube-system.
clusterName: demo
# Fargate has no instance metadata from which to learn these two.
region: us-east-1
vpcId: vpc-0123456789abcdef0
# The stack makes it, with its role.
serviceAccount:
  create: false
  name: aws-load-balancer-controller
# Instance targets cannot reach a pod on Fargate. IP targets reach pods there and on nodes.
defaultTargetType: ip
# While the controller is down, this webhook refuses every new Service. Without it, a Service
# that wants an NLB says so with loadBalancerClass: service.k8s.aws/nlb.
enableServiceMutatorWebhook: false
podDisruptionBudget:
  maxUnavailable: 1
# Fills Fargate's smallest size, 0.25 vCPU and 0.5 GB. Requests must equal limits there.
resources:
  requests: {cpu: 250m, memory: 256M}
  limits: {cpu: 250m, memory: 256M}
