//! What a repository's report can say only with the repository at hand: where a finding is, and what driftsim.yaml lacks.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use anyhow::Result;
use driftsim_core::{
    checks::{CheckId, Finding},
    judge::Verdict,
    plan::RepositorySource,
    recording::UnitStatus,
    report::{Report, TrialReport},
    scenario::EngineKind,
};
use driftsim_engines::{ChangedFile, EditedFiles, UnitGraph, UnitLoader};
use regex::Regex;

/// Gives each finding the file and the line of its object, in the first of the repository's `states` that has it.
/// Those are the working tree, and the base if there is one.
pub(super) fn place_findings(
    trials: &mut [TrialReport],
    unit_loader: &UnitLoader,
    states: &[&UnitGraph],
    changed: &[ChangedFile],
) -> Result<()> {
    let paths = changed.iter().map(|file| file.path.as_path()).collect();
    let changed = EditedFiles { paths, before: states.get(1).map(|old| &*old.origin.tree) };
    for trial in trials {
        let all = trial.steps.iter().flat_map(|step| &step.units);
        let loaded = all.filter(|state| state.status != UnitStatus::LeftOut || !state.oversights.is_empty());
        let units = Vec::from_iter(BTreeSet::from_iter(loaded.map(|state| &state.unit)));
        for finding in trial.judged.findings.iter_mut().map(|found| &mut found.finding) {
            let place_in = |unit_graph: &&UnitGraph| {
                unit_loader.place_of(unit_graph, &units, &finding.object, finding.field.as_ref(), &changed).transpose()
            };
            let Some(place) = states.iter().find_map(place_in).transpose()? else { continue };
            finding.value_place.get_or_insert(place.line);
            *finding = with_remedy_for_the_repository(finding.clone(), place.is_own);
        }
    }
    // A unit that had not been loaded for this state may have started the Argo CD that renders.
    unit_loader.rest();
    Ok(())
}

/// A finding with the remedy that suits whoever keeps the repository. `is_own` says that they write the object's manifest.
fn with_remedy_for_the_repository(finding: Finding, is_own: bool) -> Finding {
    let Some((author, deployer)) = finding.remedies.author.clone().zip(finding.remedies.deployer.clone()) else {
        return finding;
    };
    if author.contains("upgrade notes") {
        // A repository publishes nothing, so it has no users to tell.
        finding.for_author(deployer)
    } else if is_own && finding.check != CheckId::DataLoss {
        // Its own manifest needs no patch. Advice on saving data holds all the same.
        finding.for_deployer(author)
    } else {
        finding
    }
}

/// Tells the reader of an inconclusive report which lines of driftsim.yaml could make it conclusive.
pub(super) fn add_missing_settings(
    report: &mut Report,
    source: &RepositorySource,
    unit_graph: &UnitGraph,
    changed: &[ChangedFile],
) {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{[\w.-]+\}|<[A-Za-z][\w -]*>").expect("the pattern is valid"));
    if report.verdict() != Verdict::Inconclusive {
        return;
    }
    let roots = unit_graph
        .bootstrap
        .iter()
        .filter(|object| unit_graph.engine == EngineKind::ArgoCd && object.kind() == "Application");
    let sources =
        String::from_iter(roots.map(|root| format!("{} {}", root["spec"]["source"], root["spec"]["sources"])));
    let found = PLACEHOLDER.find_iter(&sources).map(|found| found.as_str()).filter(|text| !text.contains("ARGOCD_"));
    let entries = Vec::from_iter(BTreeSet::from_iter(found).into_iter().map(|text| format!("'{text}': VALUE")));
    // A unit that only lacks a download may well deploy the file, and its own message says what to do.
    let is_lasting = |doubt: &String| !doubt.contains("--mirror");
    let unread = changed.iter().filter(|file| file.readers.is_empty() && file.doubt.as_ref().is_some_and(is_lasting));
    let folders = unread.map(|file| file.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(&file.path));
    let folders = Vec::from_iter(BTreeSet::from_iter(folders).into_iter().map(|folder| folder.display().to_string()));
    if !entries.is_empty() {
        let path = source.path.as_deref().unwrap_or(Path::new("."));
        let path = path.strip_prefix(".").ok().filter(|path| *path != Path::new("")).unwrap_or(path).display();
        report.next.push(format!(
            "Say in driftsim.yaml what the bootstrap's placeholders stand for: `bootstraps: {{{path}: {{placeholders: {{{}}}}}}}`.",
            entries.join(", ")
        ));
    } else if !folders.is_empty() {
        report.next.push(format!(
            "If nothing is deployed from these paths, say so in driftsim.yaml: `undeployed: [{}]`.",
            folders.join(", ")
        ));
    }
}
