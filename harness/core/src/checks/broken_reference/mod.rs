mod judge;
mod reference;
#[cfg(test)]
mod tests;

use super::Check;

pub(super) const CHECK: Check = Check {
    summary: "A reference that resolved before a step and no longer does",
    explanation: "\
### What it reports

A reference in a release's or a user's object that led somewhere before a step and leads nowhere after it, because its
target went or because it now names something else:

- a Service's selector and its named target ports;
- a pod's Secrets and ConfigMaps with their keys, its claims, its ServiceAccount and its PriorityClass;
- a binding's role and ServiceAccounts;
- an Ingress's Services and their ports, and an autoscaler's workload.

### Why it hurts

The API server checks none of these, so the engine reports success. A Service then has no endpoints, new pods never
start, or a controller loses its rights.

### Bad

The Service's selector changes, and the pods keep the label `app: portal`:

```yaml
selector:
  app.kubernetes.io/name: portal
```

### Good

Both come from one helper:

```yaml
selector: {{- include \"portal.selectorLabels\" . | nindent 2 }}
```

### Limits

A reference that never resolved is no finding, nor is an optional one or one in a hook or a finished Job. Where pods are
simulated, a missing Secret or ConfigMap that one of the release's Jobs or custom resources names is listed as not
checked, since they may be what makes it. References inside custom resources and configuration files are not followed.",
    run: judge::run,
};
