//! Manual changes to the objects of a repository. Each is answered by the unit that owns the object.

use serde_json::Value;

use super::{ORIGIN, flux_bootstrap, folder, kustomization};
use crate::support::{Project, config_map};

/// Installs the repository in the folder `site`, and then makes `edit` to each of the named ConfigMaps.
fn scenario(edits: &[(&str, &str)]) -> String {
    let mut text = format!(
        "version: 1
releases: {{platform: {{namespace: default}}}}
steps:
- install: {{repository: {{root: site, path: cluster, branch: live, url: '{ORIGIN}'}}}}
"
    );
    for (name, edit) in edits {
        text += &format!("- drift: {{object: ConfigMap/{name}, merge: {edit}}}\n");
    }
    text
}

/// Each manual change of a trial, as `name promise response`.
fn drifts(trial: &Value) -> Vec<String> {
    let line = |drift: &Value| {
        let words = [&drift["object"]["name"], &drift["promise"], &drift["response"]];
        words.map(|word| word.as_str().unwrap()).join(" ")
    };
    trial["drifts"].as_array().unwrap().iter().map(line).collect()
}

const REPAINT: &str = "{data: {colour: blue}}";

#[test]
fn only_the_application_that_heals_itself_undoes_a_manual_change() {
    let project = Project::new();
    let healing = folder("shop").replace("prune: true", "prune: true, selfHeal: true");
    project.write("site/cluster/apps.yaml", healing + &folder("wiki"));
    for name in ["shop", "wiki"] {
        project.write(&format!("site/{name}/settings.yaml"), config_map(name, "{colour: red}"));
    }
    let run = project.run(&scenario(&[("shop", REPAINT), ("wiki", REPAINT)]), "--engine argocd").exits(0);
    assert_eq!(drifts(&run.trials()[0]), ["shop heal healed", "wiki notice noticed"]);
}

#[test]
fn a_kustomization_undoes_a_manual_change_and_one_that_it_cannot_undo_is_an_error() {
    let project = Project::new();
    project.write("site/cluster/sync.yaml", flux_bootstrap());
    for name in ["shop", "wiki"] {
        project.write(
            &format!("site/cluster/{name}.yaml"),
            kustomization(name, ", prune: true, targetNamespace: default"),
        );
        project.write(&format!("site/{name}/settings.yaml"), config_map(name, "{colour: red}"));
    }
    let edits = [("shop", REPAINT), ("wiki", "{immutable: true, data: {colour: blue}}")];
    let run = project.run(&scenario(&edits), "--engine flux --controllers model").exits(1);
    assert_eq!(drifts(&run.trials()[0]), ["shop heal healed", "wiki heal noticed"]);
    let findings = run.findings();
    assert_eq!(findings.len(), 1, "{:?}", run.summary());
    assert_eq!(findings[0]["check"], "drift");
}
