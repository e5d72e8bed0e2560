# The least that a run of fake nodes and pods needs. Bind it to your own user in place of `limited`.
# For any other kind that a scenario uses, add the same verbs as for pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kwok-sim }
rules:
  # Watches cover all namespaces, since other people's pods can land on fake nodes.
  # `get` tells whether a create whose answer was lost was stored.
  - { apiGroups: [""], resources: [nodes, pods], verbs: [create, delete, get, list, watch] }
  # The fake kubelet. It patches a node to take the not-ready taint off.
  - { apiGroups: [""], resources: [nodes, nodes/status, pods/status], verbs: [patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, delete, get, list, patch] }
  # Only for a namespace or a default ServiceAccount that is missing.
  - { apiGroups: [""], resources: [namespaces, serviceaccounts], verbs: [create, delete, get, list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: kwok-sim }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kwok-sim }
subjects: [{ apiGroup: rbac.authorization.k8s.io, kind: User, name: limited }]
