//! The conformance cases of kustomize-controller. Each runs unchanged against the model and the real program.

use super::{flux_bootstrap, kustomization, unit_statuses};
use crate::support::{Execution, Project, config_map, deployment};

/// A Kustomization with its folder before and after a commit, and what must hold then. An empty folder removes the Kustomization.
struct KustomizationCase {
    name: &'static str,
    spec: &'static str,
    files: [String; 2],
    asserts: &'static [&'static str],
}

fn case(
    name: &'static str,
    spec: &'static str,
    files: [String; 2],
    asserts: &'static [&'static str],
) -> KustomizationCase {
    KustomizationCase { name, spec, files, asserts }
}

/// A ConfigMap in a document of its own. `mark` is an annotation of Flux's, such as `prune: disabled`.
fn map(name: &str, mark: &str, value: &str) -> String {
    let marks = if mark.is_empty() { String::new() } else { format!("kustomize.toolkit.fluxcd.io/{mark}") };
    format!("---\n{}", config_map(&format!("{name}, annotations: {{{marks}}}"), &format!("{{v: '{value}'}}")))
}

/// Like `map`, but immutable.
fn frozen(name: &str, mark: &str, value: &str) -> String {
    map(name, mark, value) + "immutable: true\n"
}

/// A Job with further fields in its spec. With a parallelism of 0 it starts and never finishes.
fn job(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}}}
spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: example.invalid/a}}]}}}}, {spec}}}\n"
    )
}

/// A policy that forbids any update of the ConfigMap `guarded`, with status 403.
const GUARD: &str = "---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: guard}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]}
  validations:
    - {expression: \"object.metadata.name != 'guarded' || object.data == oldObject.data\", reason: Forbidden, message: v is immutable}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: guard}
spec: {policyName: guard, validationActions: [Deny]}
";

/// Runs all cases in one trial, which moves a repository from their first files to their second.
fn run(cases: &[KustomizationCase], controllers: &str) -> Execution {
    let project = Project::new();
    for (side, root) in ["old", "new"].into_iter().enumerate() {
        let settings = config_map("settings, namespace: flux-system", "{FROM: map, BOTH: map}");
        project.write(&format!("{root}/cluster/sync.yaml"), flux_bootstrap() + "---\n" + &settings + GUARD);
        project.write(
            &format!("{root}/part/kustomization.yaml"),
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {from: part}\n",
        );
        for KustomizationCase { name, spec, files, .. } in cases.iter().filter(|case| !case.files[side].is_empty()) {
            let unit = kustomization(name, &format!(", targetNamespace: default, {spec}"));
            project.write(&format!("{root}/cluster/{name}.yaml"), unit);
            project.write(&format!("{root}/{name}/all.yaml"), &files[side]);
        }
    }
    let asserts = cases.iter().flat_map(|case| case.asserts).map(|wanted| format!("- assert: {{object: {wanted}}}\n"));
    let scenario = format!(
        "version: 1\nmatrix: {{engine: flux}}\nreleases: {{all: {{namespace: default}}}}\nsteps:
- install: {{repository: {{root: old, path: cluster}}}}\n- upgrade: {{repository: {{root: new}}}}\n{}",
        asserts.collect::<String>()
    );
    project.run(&scenario, &format!("--controllers {controllers}"))
}

/// The cases in which every Kustomization becomes ready.
fn applying(controllers: &str) {
    let dropped = |name: &str, mark| {
        [map(name, mark, "a") + &map(&format!("{name}-rest"), "", "a"), map(&format!("{name}-rest"), "", "a")]
    };
    let removed = |name| [map(name, "", "a"), String::new()];
    let edited = |name, mark| [map(name, mark, "a"), map(name, mark, "b")];
    let added = |text: String| [String::new(), text];
    let cases = [
        case("prune", "prune: true", dropped("prune", ""), &["ConfigMap/prune, absent: true"]),
        case("no-prune", "prune: false", dropped("no-prune", ""), &["ConfigMap/no-prune"]),
        case("spared", "prune: true", dropped("spared", "prune: disabled"), &["ConfigMap/spared"]),
        case("mirror", "prune: true", removed("mirror"), &["ConfigMap/mirror, absent: true"]),
        case("mirror-off", "prune: false", removed("mirror-off"), &["ConfigMap/mirror-off"]),
        case("orphan", "prune: true, deletionPolicy: Orphan", removed("orphan"), &["ConfigMap/orphan"]),
        case("delete", "prune: false, deletionPolicy: Delete", removed("delete"), &["ConfigMap/delete, absent: true"]),
        case("edit", "prune: true", edited("edit", ""), &["ConfigMap/edit, fields: {data.v: b}"]),
        case("once", "prune: true", edited("once", "ssa: IfNotPresent"), &["ConfigMap/once, fields: {data.v: a}"]),
        case("ignore", "prune: true", edited("ignore", "ssa: Ignore"), &["ConfigMap/ignore, absent: true"]),
        case(
            "force",
            "prune: true, force: true",
            ["a", "b"].map(|value| frozen("force", "", value)),
            &["ConfigMap/force, fields: {data.v: b}"],
        ),
        case(
            "forced",
            "prune: true",
            ["a", "b"].map(|value| frozen("forced", "force: enabled", value)),
            &["ConfigMap/forced, fields: {data.v: b}"],
        ),
        case(
            "variables",
            "prune: true, postBuild: {substitute: {BOTH: inline}, substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: none, optional: true}]}",
            added(
                map("variables", "", "${FROM} ${BOTH} ${UNSET:=default} $${KEPT}")
                    + &map("literal", "substitute: disabled", "${FROM}"),
            ),
            &[
                "ConfigMap/variables, fields: {data.v: 'map inline default ${KEPT}'}",
                "ConfigMap/literal, fields: {data.v: '${FROM}'}",
            ],
        ),
        case(
            "overlay",
            "prune: true, namePrefix: my-, components: [../part], commonMetadata: {labels: {team: a}}, \
             patches: [{target: {kind: ConfigMap}, patch: '- {op: replace, path: /data/v, value: patched}'}]",
            added(map("overlay", "", "a")),
            &[
                "ConfigMap/my-overlay, fields: {data.v: patched, metadata.labels.team: a, metadata.annotations.from: part}",
            ],
        ),
        case(
            "after",
            "prune: true, wait: true, dependsOn: [{name: overlay}]",
            added(map("after", "", "a")),
            &["ConfigMap/after"],
        ),
        case("guarded", "prune: true, force: true", edited("guarded", ""), &["ConfigMap/guarded, fields: {data.v: b}"]),
        case("unknown", "prune: true", added(job("unknown", "colour: red") + "shape: round\n"), &["Job/unknown"]),
        case(
            "keys",
            "prune: true",
            ["{kept: a, dropped: b}", "{kept: a}"]
                .map(|keys| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: keys}}\nstringData: {keys}\n")),
            &["Secret/keys, fields: {data.dropped: null}"],
        ),
        case(
            "jobs",
            "prune: true, wait: true",
            added(job("finished", "") + &job("suspended", "suspend: true")),
            &["Job/finished, fields: {status.succeeded: 1}"],
        ),
    ];
    let run = run(&cases, controllers);
    let errors: Vec<_> = run.summary().into_iter().filter(|line| line.starts_with("error")).collect();
    assert!(errors.is_empty() && run.code == Some(0), "{errors:?}\n{}\n{}", run.stdout, run.stderr);
}

/// The cases in which a Kustomization fails, beside one that must not be affected.
fn failing(controllers: &str) {
    let edited = |name| [map(name, "", "a"), map(name, "", "b")];
    let added = |name| [String::new(), map(name, "", "a")];
    let stuck = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: stuck}\nspec:\n  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: Not_A_Name, containers: [{name: a, image: example.invalid/a}]}}\n";
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: odd}\ncolour: red\n";
    let cases = [
        case(
            "a-immutable",
            "prune: true",
            ["a", "b"].map(|value| map("beside", "", value) + &frozen("z", "", value)),
            &[],
        ),
        case("b-dependent", "prune: true, dependsOn: [{name: a-immutable}]", edited("dependent"), &[]),
        case(
            "c-absent",
            "prune: true, healthChecks: [{apiVersion: apps/v1, kind: Deployment, name: absent, namespace: default}]",
            added("absent"),
            &[],
        ),
        case("d-invalid", "prune: true", [String::new(), stuck.into()], &[]),
        case(
            "d-job",
            "prune: true, wait: true",
            [String::new(), job("endless", "parallelism: 0, completions: 1")],
            &[],
        ),
        case("d-role", "prune: true", [String::new(), role.into()], &[]),
        case("e-other", "prune: true", edited("other"), &[]),
    ];
    let run = run(&cases, controllers).exits(1);
    let ready: Vec<_> = unit_statuses(&run).into_iter().filter(|line| line.ends_with(" ready")).collect();
    assert_eq!(ready, ["cluster ready", "e-other ready"], "{}", run.stdout);
    // A refused dry run keeps the whole Kustomization back, and what depends on it.
    let evidence = run.findings()[0]["evidence"].as_str().unwrap().to_string();
    assert!(
        evidence.ends_with("the step created ConfigMap/absent and Job/endless; it updated ConfigMap/other."),
        "{evidence}"
    );
}

/// The change locks both controllers down and tightens a CRD. The `unbound` units name no account, and the default one has no rights.
fn locking_down(controllers: &str) {
    let project = Project::new();
    let release = |name: &str, rest: &str| {
        format!(
            "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}, namespace: flux-system}}
spec: {{interval: 168h, chart: {{spec: {{chart: chart, sourceRef: {{kind: GitRepository, name: flux-system}}}}}}{rest}}}\n"
        )
    };
    let controller =
        |name: &str| {
            deployment(name)
                .replace("{{ .Chart.Version }}'", "v1.8.5', args: [--default-service-account=nobody]")
                .replacen("}\n", ", namespace: flux-system, labels: {app.kubernetes.io/part-of: flux}}\n", 1)
        };
    let crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition
metadata: {name: buckets.source.toolkit.fluxcd.io}
spec:
  group: source.toolkit.fluxcd.io
  names: {kind: Bucket, plural: buckets}
  versions:
    - name: v1
      served: true
      schema: {openAPIV3Schema: {properties: {spec: {type: object, properties: {future: {type: string}}}}}}\n";
    let bucket = |name: &str, field: &str| {
        format!(
            "apiVersion: source.toolkit.fluxcd.io/v1\nkind: Bucket\nmetadata: {{name: {name}}}\nspec: {{{field}: a}}\n"
        )
    };
    let account = ", serviceAccountName: kustomize-controller";
    let unit = |name: &str, rest: &str| kustomization(name, &format!(", prune: true, targetNamespace: default{rest}"));
    for root in ["old", "new"] {
        let bootstrap = flux_bootstrap().replace("prune: true", &format!("prune: true{account}"));
        project.write(&format!("{root}/cluster/sync.yaml"), bootstrap + &release("stale", account));
        let templates = [config_map("'{{ .Release.Name }}'", "{}"), config_map("'{{ .Release.Name }}-old'", "{}")];
        let templates = Vec::from_iter(templates.iter().map(String::as_str).take(if root == "old" { 2 } else { 1 }));
        project.chart(&format!("{root}/chart"), "1.0.0", &templates);
    }
    let units = [unit("bound", account), unit("unbound", ""), unit("future", account), unit("past", account)];
    project
        .write(
            "new/cluster/flux.yaml",
            [&controller("kustomize-controller"), &controller("helm-controller"), crd].join("---\n"),
        )
        .write("new/cluster/units.yaml", units.concat() + &release("chart", account) + &release("unbound-chart", ""))
        .write("new/bound/all.yaml", map("bound", "", "a"))
        .write("new/unbound/all.yaml", map("unbound", "", "a"))
        .write("new/future/all.yaml", bucket("future", "future"))
        .write("new/past/all.yaml", bucket("past", "endpoint"));
    let scenario = "version: 1\nmatrix: {engine: flux}\nreleases: {all: {namespace: default}}\nsteps:
- install: {repository: {root: old, path: cluster}}\n- upgrade: {repository: {root: new}}\n";
    let run = project.run(scenario, &format!("--controllers {controllers}")).exits(1);
    let mut unit_statuses = unit_statuses(&run);
    unit_statuses.sort();
    let expected = [
        "bound ready",
        "chart ready",
        "cluster ready",
        "future ready",
        "past failed",
        "stale ready",
        "unbound failed",
        "unbound-chart failed",
    ];
    assert_eq!(unit_statuses, expected, "{}", run.stdout);
    assert!(run.stdout.contains("system:serviceaccount:flux-system:nobody"), "{}", run.stdout);
    assert!(run.summary().contains(&"warning version-mismatch HelmRelease/stale upgrade".into()), "{}", run.stdout);
}

#[test]
#[ignore = "nightly: the cases of applying and deleting run in every `cargo test`"]
fn the_model_obeys_the_repositorys_own_flux() {
    locking_down("model");
}

#[test]
#[ignore = "nightly: it is a conformance suite, and other tests run the model"]
fn the_model_applies_and_deletes_as_flux_does() {
    applying("model");
}

#[test]
#[ignore = "nightly: the cases of applying and deleting run in every `cargo test`"]
fn the_model_fails_as_flux_does() {
    failing("model");
}

#[test]
#[ignore = "needs Flux's kustomize-controller and helm-controller on this machine"]
fn the_real_kustomize_controller_applies_and_deletes_so() {
    applying("real --offline");
}

#[test]
#[ignore = "needs Flux's kustomize-controller and helm-controller on this machine"]
fn the_real_kustomize_controller_fails_so() {
    failing("real --offline");
}

#[test]
#[ignore = "needs Flux's kustomize-controller and helm-controller on this machine"]
fn the_real_controllers_obey_the_repositorys_own_flux() {
    locking_down("real --offline");
}
