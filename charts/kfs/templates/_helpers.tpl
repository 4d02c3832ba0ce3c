{{/* Names are fixed: the operator's role trusts one service account, and its profile selects this name label. */}}
{{- define "kfs.selector" -}}
app.kubernetes.io/name: kfs
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kfs.labels" -}}
{{ include "kfs.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "kfs.metadata" -}}
name: kfs
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "kfs.labels" . | nindent 2 }}
{{- end }}

{{- define "kfs.image" -}}
{{- $repository := required "image.repository is not set: push the operator's image to a registry and name it here" .Values.image.repository }}
{{- if .Values.image.digest }}
{{- printf "%s@%s" $repository .Values.image.digest }}
{{- else }}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}
