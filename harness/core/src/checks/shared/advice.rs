//! Advice for whoever deploys, in the terms of the step's engine. No other part of a check asks which engine that is.

use crate::{history::Step, recording::StepKind, scenario::EngineKind};

/// Where the deployer's settings are.
#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Helm,
    ArgoCd,
    HelmRelease,
    /// Flux with a source other than a chart: Kustomizations, which may hold HelmReleases.
    Kustomization,
    Terraform,
    HelmOperator,
}

fn tool(step: &Step) -> Tool {
    match step.engine.kind {
        EngineKind::Helm => Tool::Helm,
        EngineKind::ArgoCd => Tool::ArgoCd,
        EngineKind::Flux if step.is_applied_by_kustomization() => Tool::Kustomization,
        EngineKind::Flux => Tool::HelmRelease,
        EngineKind::Terraform => Tool::Terraform,
        EngineKind::HelmOperator => Tool::HelmOperator,
    }
}

/// The engine's way to change a rendering, as a clause that starts with a verb.
fn patching(step: &Step) -> &'static str {
    match tool(step) {
        Tool::Helm => "patch the rendering with `--post-renderer`",
        Tool::ArgoCd => "patch the rendering with Kustomize",
        Tool::HelmRelease => "patch the rendering with the HelmRelease's `postRenderers`",
        Tool::Kustomization => {
            "patch the rendering with the Kustomization's `patches` or the HelmRelease's `postRenderers`"
        }
        Tool::Terraform => "patch the rendering with `postrender` in the `helm_release`",
        Tool::HelmOperator => "patch the chart in the operator's image",
    }
}

/// Advice to reach `aim` by `means`, where no value of the chart does it. Both start with a verb.
fn last_resort(step: &Step, aim: &str, means: &str) -> String {
    let stay = if step.kind == StepKind::Upgrade && !step.unchanged { ", or stay on the old version" } else { "" };
    match step.chart {
        Some(_) => format!("Set a value to {aim}, if the chart has one. Otherwise {means}{stay}."),
        None if step.has_unnamed_charts() => {
            format!("Edit the unit's manifests or values to {aim}. If its chart has no such value, {means}{stay}.")
        }
        None => format!("{}{} to {aim}{stay}.", means[..1].to_uppercase(), &means[1..]),
    }
}

/// How to mend a fault that no setting of the engine mends. `aim` starts with a verb.
pub fn patch(step: &Step, aim: &str) -> String {
    last_resort(step, aim, patching(step))
}

/// As [`patch`], for hooks and `crds/`, which Helm 3 does not pass to a post-renderer.
pub fn patch_source(step: &Step, aim: &str) -> String {
    match tool(step) {
        Tool::ArgoCd | Tool::HelmOperator => patch(step, aim),
        Tool::Kustomization => last_resort(step, aim, "deploy a patched copy of the source"),
        _ => last_resort(step, aim, "deploy a patched copy of the chart"),
    }
}

/// How to stop the step from deleting an object.
pub fn keep(step: &Step) -> String {
    match tool(step) {
        Tool::ArgoCd => "First annotate it with `argocd.argoproj.io/sync-options: Prune=false,Delete=false`.".into(),
        Tool::Kustomization => {
            "First merge a change that annotates it with `kustomize.toolkit.fluxcd.io/prune: disabled`, \
                                or in a HelmRelease with `helm.sh/resource-policy: keep`."
                .into()
        }
        // Helm's uninstall reads the annotation from the stored manifest, and its upgrade from the live object.
        _ if step.kind == StepKind::Uninstall => {
            format!("First {} to annotate it with `helm.sh/resource-policy: keep`, and deploy that.", patching(step))
        }
        _ => "First annotate the live object with `helm.sh/resource-policy: keep`.".into(),
    }
}

/// How to leave a field to another writer, or to the API server.
pub fn ignore_field(step: &Step) -> String {
    match tool(step) {
        Tool::ArgoCd => "List the field under the Application's `ignoreDifferences`, and set the sync option \
                         `RespectIgnoreDifferences=true`."
            .into(),
        Tool::HelmRelease => {
            "List the field under the HelmRelease's `driftDetection.ignore`. Upgrades still write it, \
                              unless `postRenderers` take it out."
                .into()
        }
        _ => patch(step, "leave the field out"),
    }
}

/// How to stop a generated value from changing.
pub fn pin_value(step: &Step) -> String {
    let otherwise = match tool(step) {
        Tool::ArgoCd => {
            "list the field under `ignoreDifferences`, with the sync option `RespectIgnoreDifferences=true`"
        }
        _ => patching(step),
    };
    format!(
        "Pin what is in the cluster now, through a value or an existing Secret. If there is no such value, {otherwise}."
    )
}

/// How to get the CRDs in `crds/` applied.
pub fn apply_crds(step: &Step) -> &'static str {
    match tool(step) {
        Tool::ArgoCd => "Leave `helm.skipCrds` off in the Application's source, so that Argo CD applies `crds/`.",
        Tool::HelmRelease | Tool::Kustomization if step.kind == StepKind::Install => {
            "Set `install.crds: CreateReplace` in the HelmRelease."
        }
        Tool::HelmRelease | Tool::Kustomization => "Set `upgrade.crds: CreateReplace` in the HelmRelease.",
        Tool::Helm | Tool::Terraform | Tool::HelmOperator => {
            "First apply this version's `crds/` folder with `kubectl apply --server-side --force-conflicts`."
        }
    }
}

/// How to let the release take over an object that exists.
pub fn adopt(step: &Step) -> &'static str {
    match tool(step) {
        Tool::Helm => "Hand it over with `--take-ownership` (Helm 3.17 or later).",
        Tool::HelmRelease | Tool::Kustomization => {
            "Hand it over by leaving `disableTakeOwnership` off in the HelmRelease."
        }
        Tool::Terraform => "Hand it over with `take_ownership = true` in the `helm_release`.",
        Tool::ArgoCd | Tool::HelmOperator => {
            "Hand it over by giving it the label `app.kubernetes.io/managed-by: Helm` and the annotations \
             `meta.helm.sh/release-name` and `meta.helm.sh/release-namespace`."
        }
    }
}

/// How to get past a conflict of server-side apply.
pub fn resolve_conflict(step: &Step) -> String {
    match tool(step) {
        Tool::Helm => "Pass `--force-conflicts`, if the other writer's value may be lost.".into(),
        _ => patch(step, "leave the field out"),
    }
}

/// How to apply an object that is too large for a client-side apply.
pub fn apply_on_server(step: &Step) -> &'static str {
    match tool(step) {
        Tool::ArgoCd => "Set the sync option `ServerSideApply=true` in the Application.",
        _ => "Apply it with `kubectl apply --server-side`.",
    }
}

/// How to get the new chart's defaults into an upgrade that reuses the previous values.
pub fn take_new_defaults(step: &Step) -> &'static str {
    match tool(step) {
        Tool::HelmRelease | Tool::Kustomization => {
            "Turn `upgrade.preserveValues` off, and keep all your values in the HelmRelease."
        }
        Tool::Terraform => "Turn `reuse_values` off, and keep all your values in the `helm_release`.",
        _ => "Upgrade with `--reset-then-reuse-values` in place of `--reuse-values`.",
    }
}

/// What to do about a step that ran out of time.
pub fn wait_longer(step: &Step) -> String {
    let setting = match tool(step) {
        Tool::Helm => "`--timeout`",
        Tool::HelmRelease => "the HelmRelease's `timeout`",
        Tool::Kustomization => "the `timeout` of the Kustomization or HelmRelease",
        Tool::Terraform => "`timeout` in the `helm_release`",
        Tool::ArgoCd | Tool::HelmOperator => {
            return "Find out with `kubectl describe` what the object waits for.".into();
        }
    };
    format!(
        "Find out with `kubectl describe` what the object waits for. Raise {setting} only if it was making progress."
    )
}

/// The setting without which the engine deletes nothing, where there is one.
pub fn prune_setting(step: &Step) -> Option<&'static str> {
    match tool(step) {
        Tool::ArgoCd => Some("`syncPolicy.automated.prune: true` in the Application"),
        Tool::Kustomization => Some("`prune: true` in the Kustomization"),
        _ => None,
    }
}

/// How to stop the engine from replacing an object instead of updating it.
pub fn stop_replacing(step: &Step) -> String {
    let setting = match tool(step) {
        Tool::Helm => "`--force` (`--force-replace` in Helm 4)",
        Tool::ArgoCd => "the sync options `Force=true` and `Replace=true`",
        Tool::HelmRelease => "the HelmRelease's `upgrade.force`",
        Tool::Kustomization => "the Kustomization's `force`",
        Tool::Terraform => "`force_update` in the `helm_release`",
        Tool::HelmOperator => "the annotation `helm.sdk.operatorframework.io/upgrade-force`",
    };
    format!("Deploy without {setting}.")
}

/// What to do about a step that reports success and leaves an object as it was.
pub fn redeliver(step: &Step) -> &'static str {
    match tool(step) {
        Tool::Helm => "Run `helm upgrade` again, and correct with `kubectl` what still differs.",
        Tool::ArgoCd => "Sync again after a hard refresh, and check that no `ignoreDifferences` entry covers it.",
        Tool::HelmRelease => "Run `flux reconcile helmrelease --force`, and correct with `kubectl` what still differs.",
        Tool::Kustomization => "Run `flux reconcile` on its unit, and correct with `kubectl` what still differs.",
        Tool::Terraform => {
            "Apply again with a changed `version` or value, and correct with `kubectl` what still differs."
        }
        Tool::HelmOperator => "Correct with `kubectl` what still differs after the operator's next pass.",
    }
}

/// What to do about a manual change that stays.
pub fn heal(step: &Step) -> String {
    let setting = match tool(step) {
        Tool::ArgoCd => "the Application's `ignoreDifferences`",
        Tool::HelmRelease => "the HelmRelease's `driftDetection.ignore`",
        _ => return "Undo the change by hand, and do not rely on the engine for this object.".into(),
    };
    format!(
        "Undo the change by hand. If it is meant to stay, list it under {setting}, so that nobody relies on a repair."
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::{History, fixture::Fixture};

    #[test]
    fn advice_is_in_the_terms_of_the_steps_engine_alone() {
        let terms = [
            (EngineKind::Helm, "`--post-renderer`"),
            (EngineKind::ArgoCd, "Kustomize"),
            (EngineKind::Flux, "`postRenderers`"),
            (EngineKind::Terraform, "`postrender`"),
            (EngineKind::HelmOperator, "operator's image"),
        ];
        for (engine, _) in terms {
            let recording = Fixture::new(engine).install(&[]).upgrading(&[]).end().finished();
            let history = History::new(&recording);
            let install = patch(&history.steps[0], "mend it");
            let upgrade = patch(&history.steps[1], "mend it");
            assert!(terms.iter().all(|(own, term)| upgrade.contains(term) == (*own == engine)), "{upgrade}");
            assert!(upgrade.contains("old version") && !install.contains("old version"));
        }
    }
}
