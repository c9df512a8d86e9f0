//! What one trial of a route has shown.

use driftsim_core::{
    checks::{CheckId, Finding, Severity},
    history::History,
    judge::{Policy, Reported, Verdict, judge},
    recording::Recording,
};

use super::{
    candidates::{Fault, Remedy, Transition, moves},
    downtime::{DowntimeGap, gaps},
    harm,
    lookup::Lookup,
    markup::code,
    route::FixRoute,
};
use crate::workflows::draft::{REDELIVER, notes::STEP};

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// What stands in the route's way.
    pub obstacles: Vec<Blocker>,
    /// Failures that no step of an upgrade can change, such as those of the old version's install.
    pub unrelated: Vec<String>,
    /// Why the trial proves nothing.
    pub doubt: Option<String>,
    /// It failed before the last hop, so no route that starts the same way can pass.
    pub fails_early: bool,
    pub warnings: Vec<String>,
    pub downtime: Vec<DowntimeGap>,
}

#[derive(Clone, Debug)]
pub struct Blocker {
    /// A clause. It is the same in every trial that has this obstacle.
    pub told: String,
    /// The least invasive first.
    pub remedies: Vec<Remedy>,
}

impl Assessment {
    pub fn of(recording: &Recording, route: &FixRoute, policy: Policy, lookup: &dyn Lookup) -> Self {
        let history = History::new(recording);
        let judged = judge(&history, policy);
        let [upgrade, redelivery] = ["upgrade", REDELIVER].map(|name| Transition::of(&history, name, lookup));
        let mut own = Self::default();
        let obstacle = |found: &Reported| {
            let faults: Vec<Fault> = [&found.finding].into_iter().chain(&found.related).map(Fault::from).collect();
            let mut remedies = vec![moves::upgrade_first(&history, found.finding.step_index)];
            match found.finding.step.as_str() {
                "platform" => {}
                REDELIVER => {
                    remedies.extend(redelivery.iter().flat_map(|it| it.remedies(&faults)).filter(moves::is_in_time))
                }
                _ => remedies.extend(upgrade.iter().flat_map(|it| it.remedies(&faults))),
            }
            remedies.retain(|remedy| !remedy.iter().all(|candidate| route.has(candidate)));
            Blocker { told: told(&found.finding), remedies }
        };
        for found in judged.findings.iter().filter(|found| found.accepted.is_none()) {
            let finding = &found.finding;
            let step = found.finding.step.as_str();
            let is_hop = step.starts_with("via-");
            let is_within =
                is_hop || ["platform", REDELIVER, "upgrade", "repeat"].contains(&step) || step.starts_with(STEP);
            let is_unrelated = match finding.check {
                CheckId::VersionMismatch => true,
                // It is the price of keeping the CRD's objects, and only the user can accept it.
                CheckId::OrphanedCrd if route.keeps(&finding.object) => true,
                CheckId::DataLoss => false,
                _ => !is_within,
            };
            if !finding.fails(policy.deny_warnings) {
                let is_warning = finding.severity == Severity::Warning;
                own.warnings.extend(is_warning.then(|| placed(finding)));
            } else if is_unrelated {
                own.unrelated.push(placed(finding));
            } else if is_hop {
                own.fails_early = true;
                own.obstacles.push(Blocker { told: placed(finding), remedies: Vec::new() });
            } else {
                own.obstacles.push(obstacle(found));
            }
        }
        let is_through =
            ["upgrade", "repeat"].iter().all(|name| history.ran().any(|it| it.name == *name && it.succeeded()));
        if is_through && !route.is_direct() {
            let joined = harm::as_one_step(recording, harm::suspects(route));
            let joined = History::new(&joined);
            let findings = judge(&joined, policy).findings;
            let objections =
                harm::objections(&joined, route).into_iter().map(|told| Blocker { told, remedies: Vec::new() });
            for harm in findings.iter().filter(|found| harm::is_harm(found)).map(obstacle).chain(objections) {
                if own.obstacles.iter().all(|known| known.told != harm.told) {
                    own.obstacles.push(harm);
                }
            }
            let open = findings.iter().filter(|found| found.accepted.is_none());
            let all = open.flat_map(|found| [&found.finding].into_iter().chain(&found.related));
            let warnings = all.filter(|it| it.check == CheckId::BreakingCrd && it.severity == Severity::Warning);
            own.warnings.extend(warnings.map(placed));
        }
        own.warnings.sort();
        own.warnings.dedup();
        if own.obstacles.is_empty() {
            own.downtime = gaps(&History::new(&harm::as_one_step(recording, usize::MAX)));
        }
        let proves_nothing = judged.verdict == Verdict::Inconclusive
            && !history.ran().any(|it| it.name.starts_with(STEP) && !it.succeeded());
        if proves_nothing || (own.obstacles.is_empty() && !(is_through && judged.inconclusive.is_empty())) {
            let reason = judged.inconclusive.first().map_or("the upgrade did not finish", String::as_str);
            own.doubt = Some(reason.lines().next().unwrap_or_default().into());
        }
        own
    }

    /// The upgrade itself went through, and did no harm.
    pub fn is_clear(&self) -> bool {
        self.obstacles.is_empty() && self.doubt.is_none()
    }

    pub fn passes(&self) -> bool {
        self.is_clear() && self.unrelated.is_empty()
    }

    /// As a clause.
    pub fn result(&self) -> String {
        const MOST: usize = 3;
        let mut all: Vec<String> = self.obstacles.iter().map(|it| &it.told).chain(&self.unrelated).cloned().collect();
        if all.len() > MOST {
            let more = all.split_off(MOST - 1).len();
            all.push(format!("and {more} more"));
        }
        match &self.doubt {
            Some(doubt) => format!("inconclusive, since {}", code(doubt)),
            None if all.is_empty() => "passes".into(),
            None => all.join("; "),
        }
    }
}

fn placed(finding: &Finding) -> String {
    format!("{} in step {}", told(finding), code(&finding.step))
}

fn told(finding: &Finding) -> String {
    let field = finding.field.as_ref().map(|field| format!(" at {}", code(field))).unwrap_or_default();
    format!("{} on {}{field}", finding.check, code(&finding.object))
}
