-- Batches, whose spec is a whole pod template, under a controller that writes the status of each four times.

local a = args { crd = "", batches = 15000 }
options { qps = 0, wait_timeout = "10m" }

apply(a.crd)
define("batch", {
  template = [[
apiVersion: bench.example.com/v1
kind: Batch
spec:
  queue: main
  count: 4
  template:
    metadata: { labels: { app: trainer, team: research } }
    spec:
      restartPolicy: Never
      nodeSelector: { pool: batch }
      tolerations: [{ key: batch, operator: Exists, effect: NoSchedule }]
      volumes: [{ name: data, emptyDir: {} }, { name: settings, configMap: { name: trainer } }]
      containers:
        - name: trainer
          image: registry.example.com/trainer:1
          args: [--epochs=10, --data=/data]
          env: [{ name: MODE, value: fast }, { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
          ports: [{ name: metrics, containerPort: 8080 }]
          resources: { requests: { cpu: "2", memory: 4Gi }, limits: { memory: 4Gi } }
          volumeMounts: [{ name: data, mountPath: /data }, { name: settings, mountPath: /etc/trainer }]
]],
  states = { finished = '.status.phase == "Finished"' },
})

scale("batch", "job", a.batches):wait "finished"
scale("batch", "job", 0):wait "gone"

expect("batch.finished", "count == " .. a.batches, "errors == 0")
