mod backend;
mod bundle;
#[cfg(test)]
mod tests;

use super::Check;

pub(super) const CHECK: Check = Check {
    summary: "An admission or conversion webhook or APIService that the API server cannot reach",
    explanation: "\
### What it reports

An admission webhook, a CRD's conversion webhook or an APIService whose Service does not exist, lacks the port, or
selects no pod. Also one whose injected `caBundle` the engine emptied, when nothing put it back.

### Why it hurts

The engine reports success. A dead admission webhook then refuses every write that it matches, or with
`failurePolicy: Ignore` silently checks nothing. A dead conversion webhook makes objects unreadable and their CRD
undeletable. A dead APIService breaks discovery and blocks the deletion of every namespace. The finding quotes the
server's answer to a dry run where one could be made.

### Bad

A file in `crds/` is no template, so it names one Service whatever the release is called:

```yaml
clientConfig:
  service: {name: widget, namespace: kube-system}
```

### Good

```yaml
clientConfig:
  service:
    name: {{ include \"widget.fullname\" . }}
    namespace: {{ .Release.Namespace }}
```

### Limits

Webhooks given by URL, and Services without a selector or of type ExternalName, are listed as not checked. Pods that
exist but are unready are an outage, and no finding. A conversion webhook on a CRD with one version is never called, and
is passed over. What an uninstall leaves is for `leaked-webhook` and `orphaned-crd`. Where pods are simulated, a Service
that an operator would create does not exist: declare that controller in a scenario.",
    run: |history, judgement| {
        backend::check(history, judgement);
        bundle::check(history, judgement);
    },
};
