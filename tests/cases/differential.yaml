# Steps that the embedded server and kube-apiserver must answer alike; see tests/it/contract.rs.
---
# create -f - -o json --show-managed-fields
apiVersion: v1
kind: Pod
metadata: {name: a, finalizers: [a.example/b], labels: {a: b}}
spec:
  containers:
  - {name: c, image: busybox, ports: [{containerPort: 80}], readinessProbe: {httpGet: {port: 80}}, resources: {requests: {cpu: 0.1}}}
  volumes: [{name: v}, {name: c, configMap: {name: x}}]
  priorityClassName: system-node-critical
---
# ! create -f -
{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {priorityClassName: none, containers: [{name: c, image: c}]}}
---
# ! create -f -
{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {restartPolicy: Sometimes, containers: [{name: c, image: c}]}}
---
# ! create --raw /api/v1/namespaces/default/configmaps?fieldValidation=Strict -f -
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}, "dta": {}}
---
# create -f - -o json
{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: b}}
---
# create -f - -o json
apiVersion: batch/v1
kind: Job
metadata: {name: a}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "a:1"}]}}}
---
# create -f - -o json
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: a}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: "a:1"}]}}}
---
# apply --server-side --field-manager one -f - -o json --show-managed-fields
apiVersion: apps/v1
kind: Deployment
metadata: {name: a, labels: {dropped: x}}
spec:
  replicas: 2
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec: {containers: [{name: main, image: "a:1", ports: [{containerPort: 80}]}, {name: dropped, image: "a:1"}]}
---
# apply --server-side --field-manager two -f - -o json --show-managed-fields
{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [{name: side, image: "b:1"}]}}}}
---
# scale deployment a --replicas 5
---
# ! apply --server-side --field-manager two -f -
{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 1}}
---
# apply --server-side --field-manager one -f - -o json --show-managed-fields
apiVersion: apps/v1
kind: Deployment
metadata: {name: a}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: "a:2"}]}}
---
# patch deployment a -o json -p {"spec":{"strategy":{"$retainKeys":["type"],"type":"Recreate"},"template":{"spec":{"containers":[{"name":"new","image":"n:1"}]}}}}
---
# patch deployment a -o json -p {"spec":{"template":{"spec":{"$setElementOrder/containers":[{"name":"side"},{"name":"new"}]}}}}
---
# ! patch deployment a --type merge -p {"spec":{"selector":{"matchLabels":{"c":"d"}},"template":{"metadata":{"labels":{"c":"d"}}}}}
---
# delete deployment a --cascade=foreground --wait=false
---
# get deployment a -o json
---
# apply -f -
{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}, data: {a: "1", b: "1", dropped: "1"}}
---
# patch configmap moved -p {"data":{"b":"2"}}
---
# ! apply --server-side -f -
{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}, data: {a: "3", b: "3"}}
---
# apply --server-side -f - -o json
{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}, data: {a: "3"}}
---
# get configmap moved -o json --show-managed-fields
---
# create -f -
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.a.example}
spec:
  group: a.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size]
            properties:
              size: {type: integer, minimum: 1}
              mode: {type: string, enum: [a, b], default: a}
              tag: {type: string, pattern: "^v[0-9]+$"}
              maybe: {type: string, nullable: true}
              nested: {type: object, default: {}, properties: {depth: {type: integer, default: 3}}}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, required: [name], properties: {name: {type: string}, weight: {type: number, default: 1}}}
  - {name: v2, served: true, storage: false, schema: *schema}
---
# wait --for condition=Established crd widgets.a.example
---
# create --raw /apis/a.example/v2/namespaces/default/widgets?fieldManager=m -f -
{"apiVersion": "a.example/v2", "kind": "Widget", "metadata": {"name": "a"}, "extra": 1,
 "spec": {"size": 1, "tag": null, "maybe": null, "unknown": 1, "free": {"x": [1]}, "parts": [{"name": "p", "no": 1}]}}
---
# get --raw /apis/a.example/v1/namespaces/default/widgets
---
# ! create --raw /apis/a.example/v1/namespaces/default/widgets -f -
{"apiVersion": "a.example/v1", "kind": "Widget", "metadata": {"name": "b"}, "spec": {"size": 0}}
---
# ! create --raw /apis/a.example/v1/namespaces/default/widgets -f -
{"apiVersion": "a.example/v1", "kind": "Widget", "metadata": {"name": "b"}, "spec": {"size": "1"}}
---
# ! create --raw /apis/a.example/v1/namespaces/default/widgets -f -
{"apiVersion": "a.example/v1", "kind": "Widget", "metadata": {"name": "b"}, "spec": {"mode": "a"}}
---
# ! create --raw /apis/a.example/v1/namespaces/default/widgets -f -
{"apiVersion": "a.example/v1", "kind": "Widget", "metadata": {"name": "b"}, "spec": {"size": 1, "tag": "x"}}
---
# ! create --raw /apis/a.example/v1/namespaces/default/widgets -f -
{"apiVersion": "a.example/v1", "kind": "Widget", "metadata": {"name": "b"}, "spec": {"size": 1, "parts": [{"name": "p"}, {"name": "p"}]}}
---
# create -f -
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: 1, selector: {matchLabels: {a: b}}}}
---
# patch pod a --subresource status -p {"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}
---
# patch pdb a --subresource status -p {"status":{"observedGeneration":1,"disruptionsAllowed":0}}
---
# ! create --raw /api/v1/namespaces/default/pods/a/eviction -f -
{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
---
# create deployment scaled --image a:1 --replicas 2
---
# scale deployment scaled --replicas 0
---
# get deployment scaled -o json --show-managed-fields
---
# patch deployment scaled --subresource scale --type json -o json -p [{"op":"replace","path":"/spec/replicas","value":3}]
---
# patch deployment scaled --type json -o json -p [{"op":"replace","path":"/spec/paused","value":true},{"op":"test","path":"/spec/absent","value":null}]
---
# ! patch deployment scaled --type json -p [{"op":"remove","path":"/spec/absent"}]
---
# create -f -
{apiVersion: v1, kind: Pod, metadata: {name: moved}, spec: {nodeSelector: {a: b}, containers: [{name: c, image: c}]}}
---
# ! patch pod moved --type json -p [{"op":"copy","from":"/spec","path":"/metadata/annotations"}]
