//! What one trial of a route has shown.

use driftsim_core::{
    checks::{CheckId, Finding, Severity},
    history::{History, Step},
    judge::{Policy, Reported, Verdict, Wording, is_new, judge, with_notes_in_upgrade},
    recording::{Recording, StepKind, StepRole},
};

use super::{
    candidates::{Fault, Remedy, Transition, moves},
    downtime::{DowntimeGap, gaps},
    harm,
    lookup::Lookup,
    markup::code,
    route::FixRoute,
};

/// The findings of a route's trial, sorted by what they mean for the search.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// What stands in the route's way.
    pub obstacles: Vec<Blocker>,
    /// Failures that no step of an upgrade can change, such as those of the old version's install.
    pub unrelated: Vec<Finding>,
    /// Why the trial proves nothing.
    pub doubt: Option<String>,
    /// Whether the route failed before its last hop, so that no route which starts the same way can pass.
    pub fails_early: bool,
    pub warnings: Vec<String>,
    pub downtime: Vec<DowntimeGap>,
}

/// A fault or a harm that keeps a route from passing.
#[derive(Clone, Debug)]
pub struct Blocker {
    /// The obstacle as a clause, which is the same in every trial that has it.
    pub told: String,
    /// What might clear the obstacle, the least invasive first.
    pub remedies: Vec<Remedy>,
}

/// What the remedies for a trial's findings are derived from.
struct RemedySource<'a> {
    history: &'a History<'a>,
    route: &'a FixRoute,
    upgrade: Option<Transition<'a>>,
    redelivery: Option<Transition<'a>>,
}

impl RemedySource<'_> {
    /// The finding as an obstacle, with the remedies that the route has not taken yet. `step` is the finding's.
    fn blocker(&self, found: &Reported, step: &Step) -> Blocker {
        let faults: Vec<Fault> = [&found.finding].into_iter().chain(&found.related).map(Fault::from).collect();
        let derive = |transition: &Option<Transition>| {
            transition.as_ref().map(|transition| transition.remedies(&faults)).unwrap_or_default()
        };
        let mut remedies = vec![moves::upgrade_first(self.history, found.finding.step_index)];
        match step.role {
            _ if step.kind == StepKind::Platform => {}
            StepRole::Redeliver => remedies.extend(derive(&self.redelivery).into_iter().filter(moves::is_in_time)),
            _ => remedies.extend(derive(&self.upgrade)),
        }
        remedies.retain(|remedy| !remedy.iter().all(|candidate| self.route.has(candidate)));
        Blocker { told: told(&found.finding), remedies }
    }
}

impl Assessment {
    /// Judges the recording of `route`.
    pub fn of(recording: &Recording, route: &FixRoute, policy: Policy, lookup: &dyn Lookup) -> Self {
        let history = History::new(recording);
        let judged = judge(&history, policy);
        let upgrade = Transition::of(&history, StepRole::Change, lookup);
        let redelivery = Transition::of(&history, StepRole::Redeliver, lookup);
        let source = RemedySource { history: &history, route, upgrade, redelivery };
        let mut own = Self::default();
        for found in judged.findings.iter().filter(|found| found.accepted.is_none()) {
            let finding = &found.finding;
            let step = &history.steps[finding.step_index];
            if !finding.fails(policy.deny_warnings) {
                if finding.severity == Severity::Warning {
                    own.warnings.push(placed(finding));
                }
            } else if is_unrelated(finding, step, route) {
                own.unrelated.push(finding.clone());
            } else if step.role == StepRole::Hop {
                own.fails_early = true;
                own.obstacles.push(Blocker { told: placed(finding), remedies: Vec::new() });
            } else {
                own.obstacles.push(source.blocker(found, step));
            }
        }
        let has_succeeded = |role: StepRole| history.ran().any(|step| step.role == role && step.succeeded());
        let is_through = has_succeeded(StepRole::Change) && has_succeeded(StepRole::Repeat);
        if is_through && !route.is_direct() {
            own.add_harm(&History::new(&with_notes_in_upgrade(recording, harm::suspects(route))), &source, policy);
        }
        own.warnings.sort();
        own.warnings.dedup();
        if own.obstacles.is_empty() {
            own.downtime = gaps(&History::new(&with_notes_in_upgrade(recording, usize::MAX)));
        }
        let has_failed_note = history.ran().any(|step| step.role == StepRole::Note && !step.succeeded());
        let proves_nothing = judged.verdict == Verdict::Inconclusive && !has_failed_note;
        if proves_nothing || (own.obstacles.is_empty() && !(is_through && judged.inconclusive.is_empty())) {
            let reason = judged.inconclusive.first().map_or("the upgrade did not finish", String::as_str);
            own.doubt = Some(reason.lines().next().unwrap_or_default().into());
        }
        own
    }

    /// Adds the harm that the route's own steps do. In `joined`, they are part of the upgrade.
    fn add_harm(&mut self, joined: &History, source: &RemedySource, policy: Policy) {
        let findings = judge(joined, policy).findings;
        let harms = findings.iter().filter(|found| harm::is_harm(joined, found));
        let harms = harms.map(|found| source.blocker(found, &joined.steps[found.finding.step_index]));
        let objections = harm::objections(joined, source.route).into_iter();
        for harm in harms.chain(objections.map(|told| Blocker { told, remedies: Vec::new() })) {
            if self.obstacles.iter().all(|known| known.told != harm.told) {
                self.obstacles.push(harm);
            }
        }
        let open = findings.iter().filter(|found| found.accepted.is_none());
        let all = open.flat_map(|found| [&found.finding].into_iter().chain(&found.related));
        let warns_of_crd =
            |finding: &&Finding| finding.check == CheckId::BreakingCrd && finding.severity == Severity::Warning;
        self.warnings.extend(all.filter(warns_of_crd).map(placed));
    }

    /// Whether this route has no unrelated failure that `other` lacks.
    pub fn is_no_worse_than(&self, other: &Self) -> bool {
        !self.unrelated.iter().any(|finding| is_new(finding, &other.unrelated, Wording::Incomparable))
    }

    /// A clause for each unrelated failure.
    pub fn unrelated_clauses(&self) -> Vec<String> {
        self.unrelated.iter().map(placed).collect()
    }

    /// Whether the upgrade itself went through, and did no harm.
    pub fn is_clear(&self) -> bool {
        self.obstacles.is_empty() && self.doubt.is_none()
    }

    /// Whether the route is clear, and its trial has no other failure either.
    pub fn passes(&self) -> bool {
        self.is_clear() && self.unrelated.is_empty()
    }

    /// What the trial has shown, as a clause.
    pub fn result(&self) -> String {
        const MOST: usize = 3;
        let mut all: Vec<String> =
            self.obstacles.iter().map(|obstacle| obstacle.told.clone()).chain(self.unrelated_clauses()).collect();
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

/// Whether no step of an upgrade can change the finding. `step` is the finding's.
fn is_unrelated(finding: &Finding, step: &Step, route: &FixRoute) -> bool {
    use StepRole::{Change, Hop, Note, Redeliver, Repeat};
    match finding.check {
        CheckId::VersionMismatch => true,
        // An orphaned CRD is the price of keeping its objects, and only the user can accept that.
        CheckId::OrphanedCrd if route.keeps(&finding.object) => true,
        CheckId::DataLoss => false,
        _ => step.kind != StepKind::Platform && !matches!(step.role, Hop | Redeliver | Note | Change | Repeat),
    }
}

/// The finding as a clause, with its step.
fn placed(finding: &Finding) -> String {
    format!("{} in step {}", told(finding), code(&finding.step))
}

/// The finding as a clause that is the same in every trial.
fn told(finding: &Finding) -> String {
    let field = finding.field.as_ref().map(|field| format!(" at {}", code(field))).unwrap_or_default();
    format!("{} on {}{field}", finding.check, code(&finding.object))
}
