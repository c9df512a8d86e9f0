//! A chart that a unit takes from git, and whose files change while its version stays.

use crate::{
    checks::{CheckId, Finding, Judgement, Severity},
    history::History,
    recording::Oversight,
};

pub(super) fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran() {
        for unit in &step.units {
            let Some(definition) = unit.definition else { continue };
            for oversight in unit.oversights {
                let Oversight::StaleChart { name, version } = oversight else { continue };
                let headline = "A changed chart is not delivered, because its version is the same";
                judgement.report_once(
                    Finding::new(CheckId::VersionMismatch, Severity::Warning, step, definition, headline)
                        .evidence(format!("After step {}, {} still runs the old files.", step.name, unit.name))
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
