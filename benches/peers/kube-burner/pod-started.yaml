# kube-burner counts a pod only once it has a Started event and the condition PodReadyToStartContainers.
# kwok's stock Stage gives neither, so this one takes its place, with the fields that the fake kubelet writes.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-started
spec:
  resourceRef: { apiGroup: v1, kind: Pod }
  selector:
    matchExpressions:
      - { key: .metadata.deletionTimestamp, operator: DoesNotExist }
      - { key: .status.phase, operator: In, values: [Pending] }
  next:
    event: { type: Normal, reason: Started, message: The container has started. }
    statusTemplate: |
      {{ $time := Now | Quote }}
      phase: Running
      startTime: {{ $time }}
      hostIP: {{ NodeIPWith .spec.nodeName | Quote }}
      podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}
      conditions:
        - { type: PodReadyToStartContainers, status: "True", lastTransitionTime: {{ $time }} }
        - { type: Initialized, status: "True", lastTransitionTime: {{ $time }} }
        - { type: ContainersReady, status: "True", lastTransitionTime: {{ $time }} }
        - { type: Ready, status: "True", lastTransitionTime: {{ $time }} }
      containerStatuses:
        - { name: web, image: busybox, ready: true, restartCount: 0, state: { running: { startedAt: {{ $time }} } } }
