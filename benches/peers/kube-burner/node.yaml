apiVersion: v1
kind: Node
metadata:
  name: worker-{{ .Replica }}
  labels: { kubernetes.io/hostname: "worker-{{ .Replica }}" }
spec:
  podCIDR: 10.1.{{ .Replica }}.0/24
status:
  allocatable: { cpu: "32", memory: 256Gi, pods: "110" }
  capacity: { cpu: "32", memory: 256Gi, pods: "110" }
