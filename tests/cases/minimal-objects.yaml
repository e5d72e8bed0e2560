# The least that makes an object of each served kind, and objects that reach the defaults of nested fields.
# The embedded server and kube-apiserver must store each alike; see tests/it/contract.rs. Each gets a name there.
---
{apiVersion: v1, kind: ConfigMap}
---
{apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
---
{apiVersion: v1, kind: Event, involvedObject: {namespace: default}}
---
{apiVersion: v1, kind: Namespace}
---
{apiVersion: v1, kind: Node}
---
{apiVersion: v1, kind: Node, status: {capacity: {cpu: 1}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolume, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}}
---
{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: v1
kind: Pod
metadata: {labels: {tier: web}}
spec:
  hostNetwork: true
  serviceAccountName: a
  resources: {limits: {cpu: 2, memory: 1Gi}}
  initContainers: [{name: side, image: "a:1", restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
  containers:
  - name: a
    image: a@sha256:0000000000000000000000000000000000000000000000000000000000000000
    ports: [{containerPort: 80}]
    resources: {limits: {cpu: 1}}
    livenessProbe: {grpc: {port: 1}}
    lifecycle: {preStop: {httpGet: {port: 80}}}
    env:
    - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [tier]}]
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [tier]}
  volumes:
  - {name: a, hostPath: {path: /a}}
  - {name: b, secret: {secretName: b}}
  - {name: c, projected: {sources: [{serviceAccountToken: {path: c}}]}}
  - {name: d, downwardAPI: {items: [{path: d, fieldRef: {fieldPath: metadata.name}}]}}
  - {name: e, iscsi: {targetPortal: "192.0.2.1", iqn: "iqn.2001-04.com.example:a", lun: 0}}
  - {name: f, rbd: {monitors: [a], image: f}}
  - name: g
    ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
---
{apiVersion: v1, kind: PodTemplate, template: {spec: {containers: [{name: a, image: a}]}}}
---
{apiVersion: v1, kind: ReplicationController, spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
---
{apiVersion: v1, kind: Secret}
---
{apiVersion: v1, kind: ServiceAccount}
---
{apiVersion: v1, kind: Service, spec: {ports: [{port: 80, targetPort: 0}]}}
---
{apiVersion: v1, kind: Service, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: a.example}}
---
{apiVersion: v1, kind: Service, spec: {type: NodePort, sessionAffinity: ClientIP, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
---
{apiVersion: apps/v1, kind: ControllerRevision, data: {}, revision: 1}
---
apiVersion: apps/v1
kind: DaemonSet
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1
kind: Deployment
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1
kind: ReplicaSet
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1
kind: StatefulSet
spec:
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec: {containers: [{name: a, image: a, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: events.k8s.io/v1
kind: Event
eventTime: "2030-01-01T00:00:00.000000Z"
regarding: {namespace: default}
reportingController: a.example/a
reportingInstance: a
action: A
reason: A
type: Normal
---
{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, behavior: {}}
---
apiVersion: batch/v1
kind: CronJob
spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}
---
apiVersion: batch/v1
kind: Job
spec:
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: a.example/a, parameters: {kind: A, name: a}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {egress: [{ports: [{port: 80}]}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: User, name: a}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}, subjects: [{kind: ServiceAccount, name: a}]}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver}
---
{apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: a, nodeID: a}]}}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: a.example/a
---
apiVersion: v1
kind: PersistentVolumeClaim
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, dataSource: {kind: PersistentVolumeClaim, name: a}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: a, parameters: {a: b}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
webhooks:
- name: a.b.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: a, name: a}}
  rules: [{apiGroups: [none.example], apiVersions: [v1], resources: [a], operations: [CREATE]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks: [{name: a.b.example, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  matchConstraints: {resourceRules: [{apiGroups: [none.example], apiVersions: [v1], resources: [a], operations: [CREATE]}]}
  validations: [{expression: "true"}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: a, validationActions: [Warn]}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.none.example}
spec: {group: none.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: a, name: a}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.a.example}
spec:
  group: a.example
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
spec: {spec: {devices: {requests: [{name: a, firstAvailable: [{name: b, deviceClassName: a}]}]}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: a.example, nodeName: a, pool: {name: a, resourceSliceCount: 1}}}
---
# These two come last, since a real server would hold the pods above to them.
{apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}]}}
---
{apiVersion: v1, kind: ResourceQuota}
