apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kfs
  labels:
    {{- include "kfs.labels" . | nindent 4 }}
rules:
  # The stack: patch is for its finalizer.
  - apiGroups: [karpenterfargate.dev]
    resources: [karpenterfargatestacks]
    verbs: [get, list, watch, patch]
  - apiGroups: [karpenterfargate.dev]
    resources: [karpenterfargatestacks/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]

  # Pools and classes, and their guard.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [kfs-guard, kfs-guard-edits, kfs-guard-holds]
    verbs: [create, patch, delete]

  # Karpenter's objects. The stack chooses their namespace, and an adopted install keeps its names.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - capacitybuffers.autoscaling.x-k8s.io
      - ec2nodeclasses.karpenter.k8s.aws
      - nodeclaims.karpenter.sh
      - nodeoverlays.karpenter.sh
      - nodepools.karpenter.sh
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [serviceaccounts, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [delete]

  # To warn of a webhook that keeps new nodes from becoming usable.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]

  # A watch by label cannot be narrowed by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-logging]
    verbs: [create, patch, delete]

  # All that Karpenter may do: without escalate and bind, the operator can grant only what it holds.
  - apiGroups: [""]
    resources:
      - events
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeclaims/status]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays/status, nodepools, nodepools/status]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses, ec2nodeclasses/status]
    verbs: [patch, update]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kfs
  labels:
    {{- include "kfs.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kfs}
subjects:
  - {kind: ServiceAccount, name: kfs, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kfs.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kfs-leader]
    verbs: [patch, update]
  {{- /* With no names, the rule would cover every Secret. */}}
  {{- with .Values.chartPullSecrets }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kfs.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kfs}
subjects:
  - {kind: ServiceAccount, name: kfs, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kfs-config
  namespace: kube-system
  labels:
    {{- include "kfs.labels" . | nindent 4 }}
rules:
  # A plain create carries no name for RBAC to check.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfs-ledger, kfs-release]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kfs-config
  namespace: kube-system
  labels:
    {{- include "kfs.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kfs-config}
subjects:
  - {kind: ServiceAccount, name: kfs, namespace: {{ .Release.Namespace | quote }}}
