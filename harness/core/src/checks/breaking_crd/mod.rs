mod definition;
mod harm;
mod judge;
mod schema;
#[cfg(test)]
mod tests;

use super::Check;

pub(super) const CHECK: Check = Check {
    summary: "An incompatible change to a CRD, and the objects that it harms",
    explanation: "\
### What it reports

A delivery that changes a CRD in a way that existing objects or clients may not survive:

- its scope or kind; a stored version removed; a version no longer served; a subresource removed; its conversion;
- a field removed, or newly required; unknown fields no longer kept;
- a field's type, format, enum, default, bounds, pattern or nullability; its list or map type; a new validation rule.

That is a warning. It is an error once an existing object is harmed: it can no longer be read in the version it was
written in, or a dry run shows that it can no longer be updated, deleted, freed of its finalizers, or created as it is.
Descriptions and widenings are silent.

### Why it hurts

The API server does not check stored objects against a new schema. They fail later, one at a time: on the next edit, on
a restore from backup, or when a finalizer cannot be removed and the object can never go.

### Bad

```yaml
spec:
  required: [size, zone]   # zone is new, and old objects lack it
```

### Good

```yaml
spec:
  required: [size]
  properties:
    zone: {type: string, default: any}
```

### Limits

Harm shows only on objects that exist, so give the trial some (`--objects`). The first 25 of each kind are tried.
Patterns and rules are compared as text: any new one counts as narrower. The stand-in for a conversion webhook changes
no field, so an object that needs a real conversion is listed as not checked. Fields that an object loses are reported by
`data-loss`.",
    run: judge::run,
};
