# Stands in for the kubelet of a node, in the older `next` form.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-up}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  next:
    statusTemplate: |
      addresses: [{type: InternalIP, address: {{ NodeIP | Quote }}}]
      conditions:
      - {type: Ready, status: "True", reason: Staged, lastHeartbeatTime: {{ Now | Quote }}}
