# For the chart metrics-server, installed in kube-system.
# A Fargate pod shares its address with its kubelet, which holds the chart's default of 10250.
containerPort: 10251
replicas: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# Fills Fargate's smallest size, 0.25 vCPU and 0.5 GB. Requests must equal limits there.
resources:
  requests: {cpu: 250m, memory: 256M}
  limits: {cpu: 250m, memory: 256M}
