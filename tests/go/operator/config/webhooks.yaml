# envtest replaces each service with a URL on loopback, and adds the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: app-operator
webhooks:
  - name: default.demo.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: { namespace: default, name: app-operator, path: /mutate-demo-example-com-v1-app }
    rules:
      - { apiGroups: [demo.example.com], apiVersions: [v1], resources: [apps], operations: [CREATE, UPDATE] }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: app-operator
webhooks:
  - name: validate.demo.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: { namespace: default, name: app-operator, path: /validate-demo-example-com-v1-app }
    rules:
      - { apiGroups: [demo.example.com], apiVersions: [v1], resources: [apps], operations: [CREATE, UPDATE] }
