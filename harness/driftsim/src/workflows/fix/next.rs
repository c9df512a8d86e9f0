//! Names the `fix` command in the report of a failed upgrade.

use std::path::PathBuf;

use driftsim_core::{
    chart_ref::ChartRef,
    names_a_credential,
    recording::Recording,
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
    workflows::{ReleaseOptions, config::Config},
};

/// For [`Runner::advised_by`]. It speaks only of trials for whose faults there are candidates. With `finds_config`, the
/// command has read the driftsim.yaml around the new chart without being told to.
pub fn advisor(
    flags: ReleaseOptions,
    finds_config: bool,
) -> impl Fn(&Runner, &Trial, &Recording) -> Option<String> + Send + Sync {
    move |runner, trial, recording| {
        let assessment = Assessment::of(
            recording,
            &FixRoute::default(),
            trial.policy,
            &NewChart { runner, plan: &trial.plan, recording },
        );
        assessment.obstacles.iter().find(|obstacle| !obstacle.remedies.is_empty())?;
        sentence(runner, trial, &flags, finds_config)
    }
}

fn sentence(runner: &Runner, trial: &Trial, flags: &ReleaseOptions, finds_config: bool) -> Option<String> {
    let Trial { plan, cell, policy, .. } = trial;
    let chart = |step: &str| Some(&plan.deliveries().find(|it| it.step == step)?.source.as_chart()?.chart);
    let from = chart("install")?;
    let to = chart("upgrade")?;
    let folder = match to {
        ChartRef::Local(folder) if finds_config => Some(folder.as_path()),
        _ => None,
    };
    let config = if flags.config.is_some() { Config::default() } else { Config::find(None, folder).ok()? };
    let config_file = flags.config.clone().or(config.layers().last().map(|layer| layer.place.file().into()));
    // The file's own values come with --config. The gate's `ci/` file comes before those of the flags.
    let is_configured = |file: &&PathBuf| config.layers().iter().any(|layer| layer.keys.values_files.contains(file));
    let installed = plan.file.scenario.steps.iter().find_map(|step| match step {
        WrittenStep::Install(step) if finds_config && step.name.as_deref() == Some("install") => {
            step.values_files.first()
        }
        _ => None,
    });
    let variant = installed.filter(|file| !is_configured(file) && !flags.values.contains(file));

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
        Some(&*cell.engine.to_string()).filter(|_| cell.engine != EngineKind::Helm.into() || config_file.is_some()),
    );
    flag("helm", cell.helm.as_deref());
    flag("argocd", cell.argocd.as_deref());
    flag("kubernetes", cell.kubernetes.as_deref());
    flag("cluster", Some(cell.cluster.id()).filter(|_| cell.cluster == ClusterKind::Kind));
    flag("deny", policy.deny_warnings.then_some("warnings"));
    flag("release", flags.release.as_deref());
    flag("namespace", flags.namespace.as_deref());
    let values = variant.into_iter().chain(&flags.values).map(|file| ("values", file));
    let objects = flags.objects.iter().map(|file| ("objects", file));
    for (name, file) in config_file.iter().map(|file| ("config", file)).chain(values).chain(objects) {
        match file.to_str().filter(|_| runner.outlasts(file)) {
            Some(file) => flag(name, Some(file)),
            None => left_out.push(format!("--{name}")),
        }
    }
    for expression in &flags.set {
        if is_harmless(expression) { flag("set", Some(expression)) } else { left_out.push("--set".into()) }
    }
    words.extend(flags.server_side.then(|| "--server-side".into()));
    left_out.extend((!runner.options().mirrors.is_empty()).then(|| "--mirror".into()));
    left_out.dedup();
    let rest = match left_out.is_empty() {
        true => String::new(),
        false => format!(" Add your own {}, left out here in case of secrets.", left_out.join(" and ")),
    };
    Some(format!("To search for steps that get this upgrade through, run {}.{rest}", code(words.join(" "))))
}

/// Without credentials.
fn argument(chart: &ChartRef) -> String {
    let text = chart.to_string();
    word(if text.starts_with('-') { format!("./{text}") } else { text })
}

/// Any text may be a secret, whatever its key. A switch or a small number is none.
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
