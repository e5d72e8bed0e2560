# A pod's life with a finalizer, in the `steps` form: it starts, ends if it asks to, and is let go once it is deleted.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-up}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - cel: {expression: "self.status.podIP == '' && !has(self.metadata.deletionTimestamp)"}
  delay:
    durationFrom: {jq: {expression: '.metadata.annotations["example.com/start"]'}}
  steps:
  - event: {type: Normal, reason: Started, message: by a Stage}
  - finalizers: {add: [{value: example.com/staged}]}
  - patch:
      root: status
      subresource: status
      template: |
        phase: Running
        message: staged
        hostIP: {{ NodeIPWith .spec.nodeName | Quote }}
        podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}
        conditions: [{type: Ready, status: "True"}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-end}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchLabels: {ends: soon}
    matchExpressions:
    - jq: {key: .status.phase, operator: In, values: [Running]}
  steps:
  - patch:
      type: json
      root: status
      subresource: status
      template: "[{op: replace, path: /phase, value: Succeeded}]"
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-down}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: Exists}
  weight: 1
  steps:
  - finalizers: {remove: [{value: example.com/staged}]}
  - delete: true
