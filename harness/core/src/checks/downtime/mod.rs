//! The check `downtime`: traffic that a step interrupts, and pods that no drain can evict.

mod addresses;
mod budgets;
mod connections;
mod drain;
mod gaps;
mod ingresses;
mod strays;
#[cfg(test)]
mod tests;

use super::{Check, Judgement};
use crate::{history::History, recording::StepKind};

pub(super) const CHECK: Check = Check {
    summary: "A Service loses its endpoints or its address, replicas collapse, traffic goes astray, or pods cannot be evicted",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.delivers() && step.kind != StepKind::Install) {
        judgement.report_each_once(addresses::findings(history, step));
        judgement.report_each_once(ingresses::findings(history, step));
        judgement.report_each_once(gaps::findings(history, step));
        judgement.report_each_once(connections::findings(history, step));
        judgement.report_each_once(strays::findings(step));
        judgement.report_each_once(budgets::findings(history, step));
    }
    for step in history.ran().filter(|step| step.kind == StepKind::Platform) {
        judgement.report_each_once(drain::findings(history, step));
    }
}
