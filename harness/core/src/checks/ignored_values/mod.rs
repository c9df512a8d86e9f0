#[cfg(test)]
mod tests;

use super::{
    Check, CheckId, Finding, Judgement, Severity,
    content::{chart, deliveries},
    lifecycle::{list, release_key},
};
use crate::{
    history::History,
    recording::probe::{IgnoredValue, Probe},
};

pub(super) const CHECK: Check = Check {
    summary: "A value that shaped the old chart's output and has no effect on the new one's",
    explanation: "\
### What it reports

A value that the user sets, that shaped what the previous chart rendered, and that makes no difference to the new one.
driftsim renders both charts with each value varied, so it does not matter what `values.yaml` lists. Where one of the
new chart's keys shapes the same field, the finding suggests it. Values are named by their path and never shown.

### Why it hurts

Helm accepts any key. After a rename the upgrade succeeds, the cluster matches the chart, and the setting is back at its
default: three replicas become one, or the cluster's name is gone.

### Bad

Version 1 read `replicaCount`. Version 2 has:

```yaml
replicas: {{ .Values.server.replicas }}
```

### Good

Keep reading the old key, or `fail` with a message when it is set:

```yaml
replicas: {{ .Values.replicaCount | default .Values.server.replicas }}
```

### Limits

Only values that the trial sets are examined. An old key is no finding if the user sets its successor too, or if it only
restates a default that still holds. An effect on a checksum annotation, on a random field or on the notes does not
count. The renderings are made without `lookup`, and their number is limited: the rest is listed as not checked.",
    run,
};

/// More would bury the report; the count says that there are others.
const MOST_TOLD: usize = 12;

fn run(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history) {
        let mut ignored = Vec::new();
        for probe in &step.probes {
            let Probe::Values(effects) = probe else { continue };
            ignored.extend(&effects.ignored);
            if !effects.undecided.is_empty() {
                let paths = list(&effects.undecided);
                judgement.not_checked.push(format!("whether {} still reads the values {paths}", chart(step)));
            }
        }
        let Some(first) = ignored.first() else { continue };
        let previous = history.previous_delivery(step).map_or("the previous chart".into(), chart);
        let count = if ignored.len() == 1 { "a value".into() } else { format!("{} values", ignored.len()) };
        let stories: Vec<String> = ignored.iter().take(MOST_TOLD).map(|value| story(value)).collect();
        let message = format!(
            "{} ignores {count} that {previous} used, and step {} gave no warning. {}",
            chart(step),
            step.name,
            stories.join(" "),
        );
        let shaped = first.shaped.first().and_then(|(key, _)| step.declared(release)?.get(key));
        judgement.findings.push(
            Finding::new(CheckId::IgnoredValues, Severity::Error, step, &release_key(history, step), message)
                .remedy("Move the values to their new keys. The chart should keep reading an old key, or fail when it is set.")
                .field(&first.path)
                .template(shaped.map(|declared| declared.template.as_str())),
        );
    }
}

fn story(value: &IgnoredValue) -> String {
    let places = value.shaped.iter().map(|(key, field)| {
        if field.0.is_empty() { format!("whether {key} exists") } else { format!("{field} of {key}") }
    });
    let successor = value.successor.as_ref().map(|path| format!("; its new name is probably {path}"));
    format!("{} decided {}{}.", value.path, list(places), successor.unwrap_or_default())
}
