//! `driftsim bump` on Applications and HelmReleases whose charts are served on loopback.

use std::fs;

use super::history::{claim, git, publish, release};
use crate::support::{Project, config_map};

/// Serves two versions of a chart, and returns the address. Version 2.0.0 drops the claim that 1.0.0 has if `stored` is set.
fn published(project: &Project) -> String {
    let settings = config_map("app", "{dsn: '{{ .Values.dsn }}', word: '{{ .Values.word }}'}");
    project.chart("1.0.0", "1.0.0", &[&settings, &format!("{{{{ if .Values.stored }}}}\n{}{{{{ end }}}}", claim(""))]);
    project.chart("2.0.0", "2.0.0", &[&settings]);
    publish(project, &["1.0.0", "2.0.0"])
}

#[test]
fn a_bots_change_to_an_application_is_tested_with_its_values_file() {
    let project = Project::new();
    let address = published(&project);
    let application = |version: &str| {
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: shop}}\nspec:
  destination: {{namespace: live}}
  syncPolicy: {{automated: {{prune: true}}}}
  sources:
  - {{repoURL: '{address}', chart: app, targetRevision: {version}, helm: {{valueFiles: [$values/live.yaml], apiVersions: [a]}}}}
  - {{repoURL: 'https://127.0.0.1:1/config.git', targetRevision: HEAD, ref: values}}\n"
        )
    };
    project.write("apps/shop.yaml", application("1.0.0")).write("live.yaml", "stored: true");
    release(&project, "deployed");
    git(&project, "remote add origin git@127.0.0.1:config.git");
    assert!(
        project.driftsim("bump apps --base deployed").exits(0).stdout.contains("Nothing that is deployed has changed")
    );
    let run = project
        .write("apps/shop.yaml", application("2.0.0"))
        .driftsim("bump apps --base deployed --format json")
        .exits(1);
    let trial = &run.trials()[0];
    assert_eq!(trial["name"], "shop 1.0.0 to 2.0.0 [argocd]");
    assert_eq!(run.summary()[0], "error data-loss PersistentVolumeClaim/data upgrade");
    assert_eq!(run.findings()[0]["object"]["namespace"], "live");
}

#[test]
fn a_change_to_anything_but_a_release_is_untested_and_a_new_release_is_installed() {
    let project = Project::new();
    let source = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {{name: team}}\nspec: {{url: '{}'}}\n",
        published(&project)
    );
    let helm_release = |name: &str| {
        format!(
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}}}
spec: {{chart: {{spec: {{chart: app, version: 1.0.0, sourceRef: {{kind: HelmRepository, name: team}}}}}}}}\n"
        )
    };
    project.write("apps/source.yaml", source).write("apps/shop.yaml", helm_release("shop"));
    release(project.write("apps/notice.yaml", config_map("notice", "{a: b}")), "deployed");
    project.write("apps/notice.yaml", config_map("notice", "{a: c}")).write("apps/README.md", "Words.");
    let bump = || project.driftsim("bump apps --base deployed --controllers model --format json");
    assert_eq!(bump().exits(3).accounting(), ["apps/README.md deploys_nothing", "apps/notice.yaml untested"]);

    git(&project, "checkout apps/notice.yaml");
    project.write("apps/wiki.yaml", helm_release("wiki"));
    let expected = ["apps/README.md deploys_nothing", "apps/wiki.yaml tested", "HelmRelease/default/wiki tested"];
    assert_eq!(bump().exits(0).accounting(), expected);
}

#[test]
fn a_helm_releases_secrets_are_used_and_written_nowhere() {
    let project = Project::new();
    let address = published(&project);
    let objects = format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: shop, namespace: live}}\nspec:
  chart: {{spec: {{chart: app, version: 1.0.0, sourceRef: {{kind: HelmRepository, name: team}}}}}}
  values: {{auth: {{password: sesame-inline}}}}
  valuesFrom: [{{kind: Secret, name: shop}}, {{kind: Secret, name: shop, valuesKey: w, targetPath: word}}]
---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {{name: team}}\nspec: {{url: '{address}'}}
---\napiVersion: v1\nkind: Secret\nmetadata: {{name: shop}}
stringData: {{values.yaml: '{{stored: true, dsn: sesame-4711}}', w: sesame}}\n"
    );
    let same = project.write("shop.yaml", &objects).driftsim("bump shop.yaml --from * --to 2.0.0").exits(2);
    assert!(same.stderr.contains("is at that version"), "{same:?}");
    let line = "bump shop.yaml --to 2.0.0 --controllers model --format json --out out --save out/shop.scenario.yaml";
    let run = project.driftsim(line).exits(1);
    assert_eq!(run.summary()[0], "error data-loss PersistentVolumeClaim/data upgrade");
    let files = fs::read_dir(project.path().join("out")).unwrap().map(|entry| entry.unwrap().path());
    let texts = files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap());
    let written = texts.chain([run.stdout.clone(), run.stderr.clone()]).collect::<String>();
    assert!(written.contains(r#""dsn":"<secret:"#) && !written.contains("sesame") && !written.contains("c2VzYW1l"));
    let again = project.driftsim("run out/shop.scenario.yaml --controllers model --format json").exits(1);
    assert_eq!(again.summary(), run.summary());
}
