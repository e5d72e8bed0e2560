# The work of benches/paced.lua, for kube-burner. It has no pauses, preloading or checks beyond what that work needs.
metricsEndpoints:
  - indexer: { type: local, metricsDirectory: metrics }
jobs:
  - name: nodes
    qps: 100
    burst: 1
    cleanup: false
    preLoadImages: false
    verifyObjects: false
    waitWhenFinished: false
    objects:
      - { objectTemplate: node.yaml, replicas: 100 }
  - name: pods
    namespace: paced
    namespacedIterations: false
    qps: 100
    burst: 1
    cleanup: false
    preLoadImages: false
    verifyObjects: false
    measurements:
      - name: podLatency
    objects:
      - { objectTemplate: pod.yaml, replicas: 2000 }
  - name: delete-pods
    jobType: delete
    qps: 100
    burst: 1
    objects:
      - { apiVersion: v1, kind: Pod, labelSelector: { kube-burner.io/job: pods } }
  - name: delete-nodes
    jobType: delete
    qps: 100
    burst: 1
    objects:
      - { apiVersion: v1, kind: Node, labelSelector: { kube-burner.io/job: nodes } }
