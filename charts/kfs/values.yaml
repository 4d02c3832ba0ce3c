# Printed by `kfs bootstrap --cluster NAME`.
bootstrap:
  namespace: ""
  region: ""
  roleArn: ""

image:
  # Required. The image must be for linux/amd64, which is all that Fargate runs.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Private ECR needs none.
  pullSecrets: []

# A second replica stands by, and comes with a PodDisruptionBudget. Scaling never waits for the operator.
replicas: 1

# How often AWS is checked for changes. Changes in the cluster are seen at once.
resync: 5m
logLevel: info

# Karpenter's chart for a stack that names none, such as oci://my.mirror/karpenter/karpenter.
karpenterChart: ""
# Secrets in the operator's namespace that spec.karpenter.chartPullSecret may name.
chartPullSecrets: []

# Requests and limits. Fargate adds 256 MB, which makes this its smallest size: 0.25 vCPU, 0.5 GB.
resources:
  cpu: 250m
  memory: 240M

# More environment variables, such as HTTPS_PROXY. Values are taken literally.
env: {}
podAnnotations: {}
podLabels: {}

# Both need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 60s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap with a Grafana dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {}
