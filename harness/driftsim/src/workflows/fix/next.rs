//! Names the `fix` command in the report of a failed upgrade.

use std::{collections::BTreeSet, path::Path, path::PathBuf, sync::Mutex};

use driftsim_core::{
    chart_ref::ChartRef,
    judge::Verdict,
    names_a_credential,
    recording::{Recording, StepRole},
    report::TrialReport,
    scenario::{ClusterKind, EngineKind, WrittenStep},
};

use super::{
    assess::Assessment,
    lookup::NewChart,
    markup::{code, word},
    route::FixRoute,
};
use crate::{
    runner::Runner,
    trial::Trial,
    workflows::{ReleaseOptions, config::Config, one_off::folder_of},
};

/// Gathers a sentence for each failed upgrade whose faults `fix` has candidates for.
pub struct Advisor {
    flags: ReleaseOptions,
    sentences: Mutex<BTreeSet<String>>,
}

impl Advisor {
    pub fn new(flags: ReleaseOptions) -> Self {
        Self { flags, sentences: Mutex::default() }
    }

    /// Looks at one trial while its recording is at hand.
    pub fn consider(&self, runner: &Runner, trial: &Trial, report: &TrialReport, recording: &Recording) {
        if report.judged.verdict != Verdict::Fail {
            return;
        }
        let lookup = NewChart { runner, plan: &trial.plan, recording };
        let assessment = Assessment::of(recording, &FixRoute::default(), trial.policy, &lookup);
        if assessment.obstacles.iter().any(|obstacle| !obstacle.remedies.is_empty()) {
            let sentence = sentence(runner, trial, &self.flags);
            self.sentences.lock().unwrap().extend(sentence);
        }
    }

    /// The sentences so far, sorted.
    pub fn advice(&self) -> Vec<String> {
        self.sentences.lock().unwrap().iter().cloned().collect()
    }
}

/// The sentence that gives the `fix` command for this trial, ready to paste.
fn sentence(runner: &Runner, trial: &Trial, flags: &ReleaseOptions) -> Option<String> {
    let Trial { plan, cell, policy, .. } = trial;
    let chart = |role: StepRole| Some(&plan.delivery(role)?.source.as_chart()?.chart);
    let from = chart(StepRole::Baseline)?;
    let to = chart(StepRole::Change)?;
    let config = Config::find(flags.config.as_deref(), folder_of(to)).ok()?;
    // `fix` reads the same settings, with their values. The gate's `ci/` file comes before those of the flags.
    let is_known = |file: &&PathBuf| {
        let configured = config.layers().iter().map(|layer| &layer.keys);
        let configured = configured.flat_map(|keys| keys.values_files.iter().chain(keys.old_values_files.iter()));
        configured.chain(&flags.values).chain(&flags.old_values).any(|known| known == *file)
    };
    let installed = plan.file.scenario.steps.iter().zip(&plan.steps).find_map(|(written, planned)| match written {
        WrittenStep::Install(step) if planned.role == StepRole::Baseline => step.values_files.first(),
        _ => None,
    });
    let variant = installed.filter(|file| plan.context.gated_chart.is_some() && !is_known(file));

    let mut words = vec!["driftsim".into(), "fix".into(), argument(from), argument(to)];
    let mut left_out = Vec::new();
    let mut flag = |name: &str, value: Option<&str>| {
        words.extend(value.map(|value| match value.starts_with('-') {
            true => format!("--{name}={}", word(value)),
            false => format!("--{name} {}", word(value)),
        }))
    };
    flag(
        "engine",
        Some(&*cell.engine.to_string())
            .filter(|_| cell.engine != EngineKind::Helm.into() || !config.layers().is_empty()),
    );
    flag("helm", cell.helm.as_deref());
    flag("argocd", cell.argocd.as_deref());
    flag("kubernetes", cell.kubernetes.as_deref());
    flag("cluster", Some(cell.cluster.id()).filter(|_| matches!(cell.cluster, ClusterKind::Kind | ClusterKind::Auto)));
    flag("deny", policy.deny_warnings.then_some("warnings"));
    flag("release", flags.release.as_deref());
    let running = plan.delivery(StepRole::Baseline).filter(|delivery| delivery.copied);
    flag("namespace", flags.namespace.as_deref().or(running.map(|delivery| delivery.unit.namespace.as_str())));
    if let Some(copy) = &plan.copy {
        let provision = &runner.options().provision;
        flag("kubeconfig", provision.kubeconfig.as_deref().and_then(Path::to_str));
        flag("snapshot", provision.snapshot.as_deref().and_then(Path::to_str));
        flag("context", Some(&*copy.origin.context).filter(|_| provision.snapshot.is_none()));
    }
    let values = variant.into_iter().chain(&flags.values).map(|file| ("values", file));
    let old_values = flags.old_values.iter().map(|file| ("old-values", file));
    let objects = flags.objects.iter().map(|file| ("objects", file));
    let settings = flags.config.iter().map(|file| ("config", file));
    for (name, file) in settings.chain(values).chain(old_values).chain(objects) {
        match file.to_str().filter(|_| runner.outlasts(file)) {
            Some(file) => flag(name, Some(file)),
            None => left_out.push(format!("--{name}")),
        }
    }
    for (name, expressions) in [("set", &flags.set), ("set-string", &flags.set_string), ("old-set", &flags.old_set)] {
        for expression in expressions {
            if is_harmless(expression) { flag(name, Some(expression)) } else { left_out.push(format!("--{name}")) }
        }
    }
    words.extend(flags.helm.upgrade_switches().into_iter().map(Into::into));
    if flags.server_side {
        words.push("--server-side".into());
    }
    if !runner.options().mirrors.is_empty() {
        left_out.push("--mirror".into());
    }
    left_out.dedup();
    let rest = match left_out.is_empty() {
        true => String::new(),
        false => format!(" Add your own {}, left out here in case of secrets.", left_out.join(" and ")),
    };
    Some(format!("To search for steps that get this upgrade through, run {}.{rest}", code(words.join(" "))))
}

/// The chart as one word for a shell, without credentials.
fn argument(chart: &ChartRef) -> String {
    let text = chart.to_string();
    word(if text.starts_with('-') { format!("./{text}") } else { text })
}

/// Whether a `--set` expression may be repeated in a report. Any text may be a secret, whatever its key. A switch or a
/// small number is none.
fn is_harmless(expression: &str) -> bool {
    expression.split(',').all(|part| {
        part.split_once('=').is_some_and(|(key, value)| {
            !names_a_credential(key) && (["true", "false", "null"].contains(&value) || value.parse::<u8>().is_ok())
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_switches_and_small_numbers_are_repeated() {
        let expressions =
            ["a.enabled=true,replicas=3", "host=db", "pin=4711", "auth.password=1", "a=true,b=x", r"a=1\,x"];
        assert_eq!(expressions.map(is_harmless), [true, false, false, false, false, false]);
    }
}
