{{- /* A template, since Helm never upgrades what is in crds/. Deleting the CRD would delete the stack. */}}
{{- $crd := .Files.Get "crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- toYaml $crd }}
