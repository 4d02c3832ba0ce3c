# A web server on Karpenter's nodes, behind an internal Application Load Balancer.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sample-web
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels: {app: sample-web}
  template:
    metadata:
      labels: {app: sample-web}
    spec:
      containers:
        - name: web
          image: public.ecr.aws/nginx/nginx:stable
          ports:
            - {name: http, containerPort: 80}
          readinessProbe:
            httpGet: {path: /, port: http}
          lifecycle:
            # Keeps serving while the load balancer deregisters a pod whose node is being drained.
            preStop:
              sleep: {seconds: 20}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sample-web
  namespace: default
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sample-web}
---
apiVersion: v1
kind: Service
metadata:
  name: sample-web
  namespace: default
spec:
  selector: {app: sample-web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: sample-web
  namespace: default
  annotations:
    # internet-facing publishes it, from subnets tagged kubernetes.io/role/elb.
    alb.ingress.kubernetes.io/scheme: internal
    alb.ingress.kubernetes.io/target-type: ip
spec:
  ingressClassName: alb
  rules:
    - http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: sample-web
                port: {name: http}
