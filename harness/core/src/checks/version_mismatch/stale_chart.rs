//! A chart in a repository whose files change while its version stays.

use crate::{
    checks::{CheckId, Finding, Judgement, Severity},
    history::History,
    recording::{Oversight, unit_name},
};

pub(super) fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran() {
        for member in &step.members {
            for oversight in &member.oversights {
                let Oversight::StaleChart { name, version } = oversight else { continue };
                let headline = "A changed chart is not delivered, because its version is the same";
                judgement.report_once(
                    Finding::new(CheckId::VersionMismatch, Severity::Warning, step, &member.unit, headline)
                        .evidence(format!(
                            "After step {}, {} still runs the old files.",
                            step.name,
                            unit_name(&member.unit)
                        ))
                        .cause(format!("The chart {name} has changed, but Flux has its version {version} already."))
                        .for_author(
                            "Raise `version` in Chart.yaml, or set `reconcileStrategy: Revision` for the chart.",
                        )
                        .for_deployer("Expect this change to arrive later, with the next version of the chart."),
                );
            }
        }
    }
}
