{{- /* An upgrade with --reuse-values has no such value. */}}
{{- $dashboard := .Values.dashboard | default dict }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kfs-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "kfs.labels" . | fromYaml) ($dashboard.labels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  kfs.json: {{ .Files.Get "dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
