mod fields;
mod judge;
#[cfg(test)]
mod tests;

use super::Check;

pub(super) const CHECK: Check = Check {
    summary: "The upgraded cluster differs from what the chart renders, or from a fresh install of it",
    explanation: "\
### What it reports

After an upgrade or rollback that succeeded:

- an error for an object that the chart renders and the cluster lacks, or holds with another value in a rendered field;
- a warning for a field that only an earlier version rendered and that is still there;
- a warning for an object or field that a fresh install would get differently.

The fresh install needs no second cluster. The chart is rendered as an install, and a server dry run of each object shows
it with its defaults and in canonical form.

### Why it hurts

Two clusters on one version behave differently, by the path that they took to it. The chart's tests, which install
afresh, never see what the upgraded cluster has.

### Bad

Version 2 just drops the line. The API server restores the account from the deprecated `serviceAccount` field, so
upgraded pods keep it:

```yaml
serviceAccountName: admin
```

### Good

```yaml
serviceAccountName: default
serviceAccount: default
```

### Limits

It leaves out server defaults, generated values, hooks, expired Jobs, and fields that the user, a controller or
Kubernetes owns. CRDs are for `stale-crd`, and objects that the chart no longer renders for `leaked-object`. An object
for which no dry run gets through is listed as not checked.",
    run: judge::run,
};
