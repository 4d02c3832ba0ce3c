# A place on Fargate and an IAM role for external-dns.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
  fargate:
    workloads:
      - name: external-dns
        namespace: external-dns
        serviceAccount:
          name: external-dns
          policyArns:
            # Create it from policy.json.
            - arn:aws:iam::123456789012:policy/external-dns
