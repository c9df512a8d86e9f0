mod credentials;
mod deleted;
mod pruned;
#[cfg(test)]
mod tests;

use super::Check;

pub(super) const CHECK: Check = Check {
    summary: "A user's object, a volume claim or a generated credential is deleted, pruned or regenerated",
    explanation: "\
### What it reports

- A PersistentVolumeClaim that an upgrade deletes or replaces.
- A user's object that goes with its CRD, its namespace or its owner, or that the engine deletes.
- Fields of an existing custom resource that a new schema prunes, at once or on the next write.
- A generated Secret value that changes or goes, whether or not a pod mounts it.

All are errors, except three warnings: an uninstall that takes users' objects with its CRDs, a self-signed certificate
that is renewed together with its `caBundle`, and a rollback that removes a claim that came with the version it undoes.

### Why it hurts

The engine reports success, and a rollback brings none of it back. A database keeps the password that it was
initialised with, so a new one locks every client out at its next restart.

### Bad

```yaml
data:
  password: {{ randAlphaNum 20 | b64enc }}
```

### Good

Take it from the values or from an existing Secret. `lookup` keeps a generated value under Helm and Flux, but finds
nothing under Argo CD.

```yaml
data:
  password: {{ required \"set a password\" .Values.password | b64enc }}
```

### Limits

It sees objects, not what is on a volume. What an uninstall removes of its own release, and what the user deletes, is no
loss. A value counts as generated if two renderings differ in it, if only `lookup` keeps it steady, or if a controller
wrote it; salted hashes and dates do not count. Pruned `status` fields and pruned defaults are passed over.",
    run: |history, judgement| {
        deleted::check(history, judgement);
        pruned::check(history, judgement);
        credentials::check(history, judgement);
    },
};
