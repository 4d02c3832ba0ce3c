# For the chart external-dns of kubernetes-sigs, installed in the namespace external-dns.
provider:
  name: aws
env:
  # Fargate has no instance metadata from which to learn it.
  - {name: AWS_DEFAULT_REGION, value: us-east-1}
# The stack makes it, with its role.
serviceAccount:
  create: false
  name: external-dns
domainFilters: [example.com]
# Tells this cluster's records from those of others in the same zone.
txtOwnerId: demo
policy: upsert-only
# Fills Fargate's smallest size, 0.25 vCPU and 0.5 GB. Requests must equal limits there.
resources:
  requests: {cpu: 250m, memory: 256M}
  limits: {cpu: 250m, memory: 256M}
