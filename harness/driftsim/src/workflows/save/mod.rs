//! Writes the scenarios that a command built, as files that `run` takes from wherever they are.

mod inline;
mod paths;
mod placeholders;
mod text;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{Plan, Selection},
    recording::SecretSources,
    scenario::{ClusterKind, EngineKind, OneOrMany, Scenario},
};
pub(super) use {
    paths::chart_from,
    text::{block, scalar},
};

use crate::{
    bundle::{SecretFinder, helm_version},
    runner::Runner,
};

/// The first line of a scenario in which something was replaced.
const PLACEHOLDERS: &str = "# Credentials are replaced by text that starts with `placeholder`.\n";

/// Writes a scenario for each plan. `path` is a file if it ends in `.yaml` or `.yml`, and else a folder. Nothing is
/// overwritten.
pub fn save(runner: &Runner, plans: &[Arc<Plan>], selection: &Selection, path: &Path) -> Result<()> {
    save_each(runner, &Vec::from_iter(plans.iter().map(|plan| (plan, selection))), path)
}

/// Writes a scenario for each plan, as [`save`] does, where each plan has a selection of its own.
pub fn save_each(runner: &Runner, plans: &[(&Arc<Plan>, &Selection)], path: &Path) -> Result<()> {
    let targets = targets(&Vec::from_iter(plans.iter().map(|(plan, _)| Arc::clone(plan))), path)?;
    let dir = prepare(&targets)?;
    for ((plan, selection), target) in plans.iter().zip(&targets) {
        let mut scenario = inline::scenario(runner, plan)?;
        let inlined = scenario != plan.file.scenario;
        scenario.description.get_or_insert_with(|| plan.file.name.clone());
        set_matrix(&mut scenario, selection);
        paths::move_to(&mut scenario, &dir)?;
        let mut document = serde_json::to_value(&scenario)?;
        let is_flux = scenario.matrix.engine.contains(&EngineKind::Flux.into());
        let substitutes =
            is_flux && plan.repositories().any(|source| !source.variables.is_empty() || !source.objects.is_empty());
        // Values often come through a pipe because they were just decrypted, and so do Flux's variables. So those that
        // land in a Secret get placeholders too, whatever their keys.
        let sources = if inlined || substitutes {
            let helm = helm_version(runner, plan, selection)?;
            SecretFinder::search(runner, plan, helm.as_deref(), &document, &Default::default())?.sources
        } else {
            SecretSources::default()
        };
        let replaced = placeholders::replace(&mut document, sources);
        create(target, &format!("{}{}", if replaced { PLACEHOLDERS } else { "" }, text::of(document)))?;
        runner.tell(&format!(
            "saved {}{}",
            target.display(),
            if replaced { ", with placeholders for credentials" } else { "" }
        ));
    }
    Ok(())
}

/// Whether `--save` takes this path for a file, and not for a folder.
pub(super) fn is_file_name(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["yaml", "yml"].iter().any(|own| ending.eq_ignore_ascii_case(own)))
}

/// The file that each plan is saved in.
pub(super) fn targets(plans: &[Arc<Plan>], path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if plans.iter().any(|plan| plan.copy.is_some() && plan.file.scenario.snapshot.is_none()) {
        return Err(InputError::new("a saved scenario cannot read your cluster")
            .help("save a copy with `driftsim snapshot FILE`, and pass `--snapshot FILE`"));
    }
    if is_file_name(path) && !path.is_dir() {
        let several = InputError::new(format!("there are {} scenarios, and a file holds one", plans.len()));
        return match plans {
            [_] => Ok(vec![path.into()]),
            _ => Err(several.in_file(path.display()).help("give --save a folder")),
        };
    }
    let mut taken = BTreeSet::new();
    let target = |plan: &Arc<Plan>| {
        let words = plan.file.name.split(|c: char| !(c.is_ascii_alphanumeric() || "-.".contains(c)));
        let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let stem: String = stem.trim_start_matches('.').chars().take(200).collect();
        let mut stems = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        path.join(format!("{}.scenario.yaml", stems.find(|stem| taken.insert(stem.clone())).unwrap_or_default()))
    };
    Ok(plans.iter().map(target).collect())
}

/// Refuses a path at which anything exists.
pub(super) fn refuse_existing(path: &Path) -> Result<(), InputError> {
    match path.symlink_metadata() {
        Ok(_) => Err(InputError::new("it exists, and is left as it is")
            .in_file(path.display())
            .help("choose another name, or remove it")),
        Err(_) => Ok(()),
    }
}

/// Refuses files that exist, and makes the folder of the first. Returns that folder's canonical path.
pub(super) fn prepare(files: &[PathBuf]) -> Result<PathBuf, InputError> {
    files.iter().try_for_each(|file| refuse_existing(file))?;
    let dir = Path::new(".").join(files.first().and_then(|file| file.parent()).unwrap_or(Path::new("")));
    (fs::create_dir_all(&dir).and_then(|()| dir.canonicalize()))
        .map_err(|error| InputError::new(format!("cannot create the folder: {error}")).in_file(dir.display()))
}

/// Writes a file that must not exist yet.
pub(super) fn create(path: &Path, text: &str) -> Result<(), InputError> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| File::create_new(path)?.write_all(text.as_bytes()))
        .map_err(|error| InputError::new(format!("cannot write it: {error}")).in_file(path.display()))
}

/// Makes what the command line chose the scenario's own matrix.
fn set_matrix(scenario: &mut Scenario, chosen: &Selection) {
    let matrix = &mut scenario.matrix;
    if matrix.engine.is_empty() {
        matrix.engine = OneOrMany(chosen.engines.clone());
    }
    matrix.helm = OneOrMany(chosen.helm.clone());
    matrix.argocd = OneOrMany(chosen.argocd.clone());
    matrix.kubernetes = OneOrMany(chosen.kubernetes.clone());
    let own = chosen.clusters.iter().copied().filter(|cluster| *cluster != ClusterKind::Existing);
    matrix.cluster = OneOrMany(own.collect());
}
