use super::{Check, CheckId, Finding, Judgement, Severity};
use crate::{history::History, recording::StepKind};

pub(super) const CHECK: Check = Check {
    summary: "An `assert` step that does not hold, or a `wait` step whose state never came",
    explanation: "\
A scenario's own `assert` or `wait` step did not find the state that it describes. The finding gives the state that
was there instead. The trial goes on after a failed `assert`, and skips to the uninstall after a failed `wait`.

### Why it hurts

The scenario's author knew something about the chart that no general check can: a replica count, a label, an object that must be gone.

### Bad

```yaml
- assert: {object: Deployment/web, fields: {spec.replicas: 3}}   # the upgrade reset it to 1
```

### Good

The same step, with a chart that keeps the value.

### Limits

`absent: true` fails for a kind that the cluster has never served, because a misspelt kind would always be absent.
A Secret's values are compared in base64 and are not shown.
",
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| matches!(step.kind, StepKind::Assert | StepKind::Wait)) {
        match (step.outcome.failure(), step.targets.first()) {
            (Some(state), Some(object)) => {
                let message = format!("Step {} failed: {state}.", step.name);
                judgement.findings.push(Finding::new(CheckId::FailedAssertion, Severity::Error, step, object, message));
            }
            (Some(_), None) => judgement.unknown.push(format!("step {} failed, but names no object", step.name)),
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{history::fixture::Fixture, object::ObjectKey, recording::Outcome};

    fn ended(kind: StepKind, named: bool, outcome: Outcome) -> Judgement {
        let target = named.then(|| ObjectKey::new("apps", "Deployment", Some("app"), "web"));
        let mut fixture = Fixture::helm();
        fixture
            .install(&[])
            .begin_with(kind, "step", |start| start.targets.extend(target))
            .end_with(outcome)
            .judge(&CHECK)
    }

    fn failed() -> Outcome {
        Outcome::Failed { message: "no object matches Deployment/web".into() }
    }

    #[test]
    fn a_failed_assertion_gives_the_state_found() {
        assert_eq!(
            ended(StepKind::Assert, true, failed()).findings[0].message,
            "Step step failed: no object matches Deployment/web."
        );
    }

    #[test]
    fn one_that_holds_or_was_skipped_and_other_failed_steps_are_not_findings() {
        assert_eq!(ended(StepKind::Wait, true, Outcome::Succeeded).findings, []);
        assert_eq!(ended(StepKind::Assert, true, Outcome::Skipped).findings, []);
        assert_eq!(ended(StepKind::Patch, true, failed()).findings, []);
    }

    #[test]
    fn a_failure_without_its_object_is_unknown() {
        assert_eq!(ended(StepKind::Assert, false, failed()).unknown.len(), 1);
    }
}
