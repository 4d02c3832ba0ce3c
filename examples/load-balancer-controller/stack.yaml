# A place on Fargate and an IAM role for the AWS Load Balancer Controller.
apiVersion: karpenterfargate.dev/v1alpha1
kind: KarpenterFargateStack
metadata:
  name: default
spec:
  clusterName: demo
  fargate:
    workloads:
      - name: load-balancer-controller
        namespace: kube-system
        labels:
          app.kubernetes.io/name: aws-load-balancer-controller
        serviceAccount:
          name: aws-load-balancer-controller
          policyArns:
            # Create it from the iam_policy.json of the controller's release.
            - arn:aws:iam::123456789012:policy/AWSLoadBalancerControllerIAMPolicy
