apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names: { kind: App, listKind: AppList, plural: apps, singular: app }
  # envtest replaces the service with a URL on loopback. A client that uses only v1 needs no conversion.
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: { namespace: default, name: app-operator, path: /convert }
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      schema:
        openAPIV3Schema:
          type: object
          description: App runs copies of one image.
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              x-kubernetes-validations:
                - rule: self.tier != 'gold' || (has(self.replicas) && self.replicas >= 2)
                  message: the gold tier needs at least 2 replicas
              properties:
                replicas: { type: integer, format: int32, minimum: 0 }
                image: { type: string }
                tier:
                  type: string
                  enum: [standard, gold]
                  default: standard
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: the tier cannot be changed
            status: &status
              type: object
              properties:
                observedGeneration: { type: integer, format: int64 }
                replicas: { type: integer, format: int32 }
                readyReplicas: { type: integer, format: int32 }
                selector: { type: string }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ["True", "False", "Unknown"] }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer, format: int64 }
                      lastTransitionTime: { type: string, format: date-time }
    - name: v1alpha1
      served: true
      storage: false
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.size
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      schema:
        openAPIV3Schema:
          type: object
          description: App runs copies of one image.
          required: [spec]
          properties:
            spec:
              type: object
              required: [container]
              properties:
                size: { type: integer, format: int32, minimum: 0 }
                container: { type: string }
                class: { type: string, enum: [standard, gold], default: standard }
            status: *status
