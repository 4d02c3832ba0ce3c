# A place on Fargate for metrics-server, which calls no AWS API and so needs no role.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
  fargate:
    workloads:
      - name: metrics-server
        namespace: kube-system
        labels:
          app.kubernetes.io/name: metrics-server
