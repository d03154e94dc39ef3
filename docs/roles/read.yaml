# Everything that kubectl apf reads. Bind the ClusterRole with a ClusterRoleBinding, and the Role with a
# RoleBinding in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-apf-read
rules:
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas, prioritylevelconfigurations]
  verbs: [get, list]
- nonResourceURLs: [/metrics, /debug/api_priority_and_fairness/*]
  verbs: [get]
---
# Only to count the API servers, by their identity leases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-apf-read
  namespace: kube-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
