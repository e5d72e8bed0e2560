apiVersion: v1
kind: Pod
metadata:
  name: web-{{ .Replica }}
spec:
  containers:
    - { name: web, image: busybox }
