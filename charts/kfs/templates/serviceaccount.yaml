{{- $bootstrap := .Values.bootstrap }}
{{- if not (and $bootstrap.region $bootstrap.roleArn) }}
{{- fail "bootstrap.region or bootstrap.roleArn is not set: run `kfs bootstrap --cluster NAME > values.yaml` and pass -f values.yaml" }}
{{- end }}
{{- if and $bootstrap.namespace (ne $bootstrap.namespace .Release.Namespace) }}
{{- fail (printf "the operator's role and Fargate profile are for namespace %s, not %s: install there, or run `kfs bootstrap` with --namespace" $bootstrap.namespace .Release.Namespace) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kfs.metadata" . | nindent 2 }}
  annotations:
    eks.amazonaws.com/role-arn: {{ $bootstrap.roleArn | quote }}
    eks.amazonaws.com/sts-regional-endpoints: "true"
