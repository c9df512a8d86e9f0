//! Two copies of one version that are not the same chart.

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity,
        lifecycle::{list, release_key},
    },
    history::History,
    recording::probe::Probe,
};

pub(super) fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran() {
        for probe in &step.probes {
            let (Probe::Twin(twin), Some(chart)) = (probe, &step.chart) else { continue };
            let Some((first, _)) = twin.differences.first() else { continue };
            let message = format!(
                "{} and {} should be the same chart, but {}. Whoever deploys {} {} gets one or the other, by where they take it from.",
                chart.reference,
                twin.reference,
                list(twin.differences.iter().map(|(file, how)| format!("{file} {how}"))),
                chart.name,
                chart.version,
            );
            let finding =
                Finding::new(CheckId::VersionMismatch, Severity::Error, step, &release_key(history, step), message);
            let remedy = "Publish from the tagged commit, and never publish a version twice. A release that is out cannot be mended: allow the finding.";
            judgement.findings.push(finding.remedy(remedy).template(Some(&format!("{}/{first}", chart.name))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        checks::{lifecycle::samples::assert_one, version_mismatch::CHECK},
        history::fixture::Fixture,
        recording::{ChartInfo, Event, StepKind, probe::Twin},
    };

    fn findings(differences: Vec<(String, String)>) -> Vec<Finding> {
        let chart = ChartInfo { reference: "oci://host/app@1.0.0".into(), ..ChartInfo::default() };
        let twin = Twin { reference: "git+.#app@v1.0.0".into(), differences };
        let mut fixture = Fixture::helm();
        fixture.begin_with(StepKind::Install, "install", |start| start.chart = Some(chart));
        fixture.event(Event::Probe(Probe::Twin(twin))).end().findings(&CHECK)
    }

    #[test]
    fn only_copies_that_differ_are_reported() {
        assert_eq!(findings(Vec::new()), []);
        let found = findings(vec![("values.yaml".into(), "differs at image.tag".into())]);
        assert_one(found, Severity::Error, "install", &["@1.0.0 and git+.#app@v1.0.0", "values.yaml differs at"]);
    }
}
