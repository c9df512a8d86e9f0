//! The trials of one bootstrap: its change, and its start on an empty cluster.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    checks::{CheckId, Inherited},
    judge::Verdict,
    object::ObjectKey,
    plan::{Plan, RepositorySource, Selection},
    recording::{Control, ControlPurpose, Recording, UnitStatus, unit_name},
    report::{NotRun, TrialReport},
    scenario::{self, ClusterKind, Deliver},
};
use driftsim_engines::{bootstrap_key, delivers_to, holds_on};

use super::{
    node_ports,
    units::{LoadedUnits, RepoRun},
};
use crate::{
    saving,
    trial::Trial,
    workflows::{
        draft::{Draft, ReleaseOptions, deliver_repository},
        save::save_each,
    },
};

/// The trials that have run, and those that have not.
#[derive(Default)]
pub(super) struct TrialResults {
    pub trials: Vec<TrialReport>,
    pub not_run: Vec<NotRun>,
}

/// What the plans of one run have in common.
struct TrialPlanner<'a> {
    run: &'a RepoRun<'a>,
    units: &'a LoadedUnits,
    /// The range of node ports that the base shows the cluster to have, if that is not the usual one.
    node_ports: Option<String>,
}

/// What the trials of a change have shown to be wrong.
#[derive(Default)]
struct KnownFaults {
    /// The trials that show a fault of the base, as controls for the start on an empty cluster.
    controls: Vec<Control>,
    /// The objects and units at which a step fails.
    failed: BTreeSet<ObjectKey>,
}

impl RepoRun<'_> {
    /// Runs the trials for each destination cluster, and saves their scenarios if that is asked for.
    pub fn run_trials(&self, units: &LoadedUnits) -> Result<TrialResults> {
        let running = units.reach.selections.values().flatten().cloned().collect();
        let range_for = |old| node_ports::range_for(self.runner.unit_loader(), old, &running);
        let node_ports = units.old.as_deref().map(range_for).transpose()?.flatten();
        let planner = TrialPlanner { run: self, units, node_ports };
        let mut results = TrialResults::default();
        let mut plans = Vec::new();
        for (destination, selected) in &units.reach.selections {
            planner.run_on(destination, selected, &mut results, &mut plans)?;
        }
        if let Some(path) = &self.repo.save {
            let selections = Vec::from_iter(plans.iter().map(|plan| planner.selection_for(plan)));
            save_each(self.runner, &Vec::from_iter(plans.iter().zip(&selections)), path)?;
        }
        Ok(results)
    }
}

impl TrialPlanner<'_> {
    /// Runs the trials for the `selected` units of one destination cluster, and adds their plans to `plans`.
    fn run_on(
        &self,
        destination: &str,
        selected: &BTreeSet<ObjectKey>,
        results: &mut TrialResults,
        plans: &mut Vec<Arc<Plan>>,
    ) -> Result<()> {
        let RepoRun { repo, runner, commits, selection, .. } = self.run;
        let path = repo.path.display();
        let place = if destination.is_empty() { path.to_string() } else { format!("{path} on {destination}") };
        if let Some(reason) = self.why_elsewhere(destination, selected) {
            results.not_run.push(NotRun { scenario: place, reason });
            return Ok(());
        }
        let mut known_faults = None;
        let base = commits.base.as_ref().filter(|_| self.units.old.is_some());
        if base.is_some() || selection.has_range() {
            let name = match base {
                Some(_) => format!("{place} since {}", repo.base_name()),
                None => format!("{place} as it is"),
            };
            let plan = self.change(name, base, selected)?;
            let (reports, faults) = self.run_change(&plan)?;
            known_faults = Some(faults);
            results.trials.extend(reports);
            plans.push(plan);
            if repo.live {
                return Ok(());
            }
        }
        let name = format!("{place} on {} cluster", if repo.live { "your" } else { "an empty" });
        // A real container may start on the old version's data and not without it.
        let reason = if !self.units.reach.affects_start && !selection.clusters.contains(&ClusterKind::Kind) {
            "the change alters only images and settings, which do not bear on the order of a start"
        } else if let Some(plan) = self.fresh(name.clone(), selected, known_faults)? {
            results.trials.extend(runner.repeat(&self.trials(&plan)?, repo.times)?);
            plans.push(plan);
            return Ok(());
        } else {
            "none of the units that the change reaches comes up in the first trial"
        };
        results.not_run.push(NotRun { scenario: name, reason: reason.into() });
        Ok(())
    }

    /// Why the `selected` units are not for the cluster that was copied, in a repository that delivers to several.
    fn why_elsewhere(&self, destination: &str, selected: &BTreeSet<ObjectKey>) -> Option<String> {
        let copy = self.run.commits.head.copy.as_ref()?;
        let parents = self.units.new.parents();
        let leaves =
            || self.units.new.units.values().filter(|unit| unit.parent.is_some() && !parents.contains(&unit.key));
        let has_others = leaves().any(|unit| unit.destination != destination);
        let own = leaves().filter(|unit| unit.destination == destination).map(|unit| &unit.key);
        (has_others && !delivers_to(copy, own) && selected.iter().any(|unit| !parents.contains(unit))).then(|| {
            format!(
                "context {} has nothing that was delivered to that cluster; name it with --context",
                copy.origin.context
            )
        })
    }

    /// A plan with the steps that `steps` adds.
    fn plan(&self, name: String, steps: impl FnOnce(&mut Draft) -> Result<()>) -> Result<Arc<Plan>> {
        let flags = ReleaseOptions { copy: self.run.commits.head.copy.clone(), ..ReleaseOptions::default() };
        let block = scenario::Release { namespace: Some("default".into()), ..Default::default() };
        let mut draft = Draft::new(self.run.runner, "repository", block, &flags, &self.run.commits.config)?;
        let api_server = &mut draft.scenario.api_server;
        api_server.node_ports = api_server.node_ports.take().or(self.node_ports.clone());
        steps(&mut draft)?;
        if flags.copy.is_some() {
            draft.scenario.not_checked.push("a start on an empty cluster, which a run without --live tests".into());
        }
        Ok(draft.finish(name, &[self.run.engine.into()])?)
    }

    /// A step that delivers `units` from one state of the repository. With `may_be_whole`, a step that runs every unit
    /// names none.
    fn step(&self, state: &RepositorySource, units: &BTreeSet<ObjectKey>, may_be_whole: bool) -> Deliver {
        let names = units.iter().filter(|key| **key != bootstrap_key()).map(unit_name).collect();
        let is_whole = self.units.new.units.keys().eq(units) && may_be_whole;
        deliver_repository(&RepositorySource { units: (!is_whole).then_some(names), ..state.clone() })
    }

    /// The plan that installs the base, moves the platform if that is asked for, and then delivers the head.
    fn change(&self, name: String, base: Option<&RepositorySource>, units: &BTreeSet<ObjectKey>) -> Result<Arc<Plan>> {
        self.plan(name, |draft| {
            draft.scenario.not_checked.extend(self.run.commits.head.copy.iter().flat_map(|copy| holds_on(copy, units)));
            draft.install(Deliver {
                released: true,
                ..self.step(base.unwrap_or(&self.run.commits.head), units, self.run.all)
            })?;
            if self.run.selection.has_range() {
                draft.move_and_redeliver(Deliver::default())?;
            }
            base.map_or(Ok(()), |_| draft.upgrade(self.step(&self.run.commits.head, units, self.run.all)))
        })
    }

    /// The plan that starts the head on an empty cluster, or `None` if no unit is left for that. With `known_faults`, the trial
    /// of the change has told of the units that cannot run, so they are left out.
    fn fresh(
        &self,
        name: String,
        selected: &BTreeSet<ObjectKey>,
        known_faults: Option<KnownFaults>,
    ) -> Result<Option<Arc<Plan>>> {
        let mut units: BTreeSet<ObjectKey> =
            selected.iter().filter(|key| self.units.new.units.contains_key(key)).cloned().collect();
        if let Some(known_faults) = &known_faults {
            let mut down = known_faults.failed.clone();
            for key in &units {
                let problem = self.run.runner.unit_loader().load(&self.units.new, key)?.problem.clone();
                down.extend(problem.filter(|_| !self.units.new.units[key].is_suspended).map(|_| key.clone()));
            }
            units.retain(|key| !down.contains(key) && self.units.new.ancestors(key).all(|above| !down.contains(above)));
            if units.iter().all(|key| *key == bootstrap_key()) {
                return Ok(None);
            }
        }
        let mut plan = self.plan(name, |draft| {
            draft.install_only(self.step(&self.run.commits.head, &units, known_faults.is_none()));
            Ok(())
        })?;
        let reason = "not tried on an empty cluster, for a fault that the first trial tells of";
        let context = &mut Arc::make_mut(&mut plan).context;
        context.left_out = selected.difference(&units).map(|unit| (unit.clone(), reason.into())).collect();
        context.controls = known_faults.unwrap_or_default().controls;
        Ok(Some(plan))
    }

    /// The engines and versions to run a plan under. The empty cluster is one of the new platform.
    fn selection_for(&self, plan: &Plan) -> Selection {
        if plan.moves_platform() { self.run.selection.clone() } else { self.run.selection.after_moves() }
    }

    fn trials(&self, plan: &Arc<Plan>) -> Result<Vec<Trial>, InputError> {
        self.run.runner.trials(plan, &self.selection_for(plan))
    }

    /// Runs the trials of a change. Returns their reports, and the faults that they show.
    fn run_change(&self, plan: &Arc<Plan>) -> Result<(Vec<TrialReport>, KnownFaults)> {
        let keep = |_: &Trial, report: TrialReport, recording: Recording| (report, recording);
        let results = self.run.runner.run_with(&self.trials(plan)?, self.run.repo.times, |_, _| Vec::new(), keep)?;
        let mut reports = Vec::new();
        let mut faults = KnownFaults::default();
        for (report, recording) in results {
            let findings = report.judged.findings.iter().flat_map(|found| found.related.iter().chain([&found.finding]));
            let inherited: Vec<_> = findings.filter(|finding| finding.inherited == Some(Inherited::Base)).collect();
            let failures = inherited.iter().filter(|finding| finding.check == CheckId::FailedStep);
            faults.failed.extend(failures.map(|finding| finding.object.clone()));
            // A unit that the change breaks would only fail again, with all its retries.
            let states = report.steps.iter().flat_map(|step| &step.units);
            let broken =
                states.filter(|state| state.status == UnitStatus::Failed && report.judged.verdict == Verdict::Fail);
            faults.failed.extend(broken.map(|state| state.unit.clone()));
            if !inherited.is_empty() {
                let file =
                    report.recording.clone().unwrap_or_else(|| saving::control_file(&saving::stem(&report.name)));
                faults.controls.push(Control::new(ControlPurpose::RepositoryBase, file, recording));
            }
            reports.push(report);
        }
        Ok((reports, faults))
    }
}
