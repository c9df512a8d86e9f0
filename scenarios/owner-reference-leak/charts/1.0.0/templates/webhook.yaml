apiVersion: v1
kind: Service
metadata:
  name: widget
spec:
  selector: {app: widget}
  ports:
    - {port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validation.widget
webhooks:
  - name: validation.widget.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: widget, namespace: {{ .Release.Namespace }}}
    objectSelector:
      matchLabels: {widget.example.com/config: "true"}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
