//! A run of only the units that a change reaches must find the errors that a run of all units finds.
//!
//! The repositories and their edits are drawn from a seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` draw more, or others.

use std::collections::BTreeSet;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{change, commit_base, flux_bootstrap, kustomization};
use crate::support::{Execution, Project};

const UNITS: usize = 5;
/// Each case takes four trials.
const CASES: u32 = 3;
const SEED: u64 = 23;

/// How one unit depends on another.
#[derive(Clone, Copy, Debug, PartialEq)]
enum LinkKind {
    DependsOn,
    HealthCheck,
    PriorityClass,
    Route,
    Binding,
}

/// What a change does to the unit that another depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum UnitEdit {
    /// The change renames what the link names.
    Rename,
    RemoveUnit,
    ChangePort,
    ChangeImage,
}

/// The unit `from` depends on the earlier unit `to`.
#[derive(Clone, Copy, Debug)]
struct UnitLink {
    kind: LinkKind,
    from: usize,
    to: usize,
}

/// A repository, given by the links between its units, and one change to it.
#[derive(Clone, Debug)]
struct DrawnChange {
    links: Vec<UnitLink>,
    /// What happens to the unit that the first link leads to.
    edit: UnitEdit,
}

fn cases() -> impl Strategy<Value = DrawnChange> {
    let kind = prop::sample::select(vec![
        LinkKind::DependsOn,
        LinkKind::HealthCheck,
        LinkKind::PriorityClass,
        LinkKind::Route,
        LinkKind::Binding,
    ]);
    let link = (kind, 1..UNITS).prop_flat_map(|(kind, from)| (Just(kind), Just(from), 0..from));
    let link = link.prop_map(|(kind, from, to)| UnitLink { kind, from, to });
    let edit = prop_oneof![4 => Just(UnitEdit::Rename), 2 => Just(UnitEdit::RemoveUnit), 1 => Just(UnitEdit::ChangePort), 1 => Just(UnitEdit::ChangeImage)];
    (prop::collection::vec(link, 1..5), edit).prop_map(|(links, edit)| DrawnChange { links, edit })
}

impl DrawnChange {
    /// The units that `unit` depends on in this way.
    fn targets(&self, unit: usize, kind: LinkKind) -> BTreeSet<usize> {
        self.links.iter().filter(|link| link.kind == kind && link.from == unit).map(|link| link.to).collect()
    }

    /// Writes one unit, with `edit` if it is the one that the change is to.
    fn write(&self, project: &Project, unit: usize, edit: Option<UnitEdit>) {
        let edited_link = self.links[0].kind;
        let name = |stem: &str, link| {
            let is_renamed = edit == Some(UnitEdit::Rename) && edited_link == link;
            format!("{}-{unit}", if is_renamed { "renamed" } else { stem })
        };
        let list = |kind, entry: &dyn Fn(usize) -> String| {
            Vec::from_iter(self.targets(unit, kind).into_iter().map(entry)).join(", ")
        };
        let awaited = list(LinkKind::DependsOn, &|to| format!("{{name: unit-{to}}}"));
        let checks = list(LinkKind::HealthCheck, &|to| {
            format!("{{apiVersion: apps/v1, kind: Deployment, name: app-{to}, namespace: team-{to}}}")
        });
        let spec = format!(", prune: true, timeout: 30s, dependsOn: [{awaited}], healthChecks: [{checks}]");
        let own = kustomization(&format!("unit-{unit}"), &spec).replacen(
            &format!("unit-{unit}"),
            &name("unit", LinkKind::DependsOn),
            1,
        );
        project.write(&format!("cluster/unit-{unit}.yaml"), if edit == Some(UnitEdit::RemoveUnit) { "" } else { &own });

        let class =
            self.targets(unit, LinkKind::PriorityClass).first().map_or(String::new(), |to| format!("class-{to}"));
        let backends = list(LinkKind::Route, &|to| format!("{{name: front-{to}, namespace: team-{to}, port: 80}}"));
        let subjects = list(LinkKind::Binding, &|to| {
            format!("{{kind: ServiceAccount, name: account-{to}, namespace: team-{to}}}")
        });
        let port = if edit == Some(UnitEdit::ChangePort) { 81 } else { 80 };
        let tag = if edit == Some(UnitEdit::ChangeImage) { 2 } else { 1 };
        let objects = format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: team-{unit}}}}}
--- {{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {own_class}}}, value: 10}}
--- {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}, namespace: team-{unit}}}}}
--- {{apiVersion: v1, kind: Service, metadata: {{name: {service}, namespace: team-{unit}}}, spec: {{ports: [{{port: {port}}}]}}}}
--- {{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {{name: route, namespace: team-{unit}}},
  spec: {{rules: [{{backendRefs: [{backends}]}}]}}}}
--- {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: guests, namespace: team-{unit}}},
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}, subjects: [{subjects}]}}
--- {{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {app}, namespace: team-{unit}}},
  spec: {{selector: {{matchLabels: {{app: {app}}}}}, template: {{metadata: {{labels: {{app: {app}}}}},
  spec: {{priorityClassName: '{class}', containers: [{{name: main, image: 'example.invalid/app:{tag}'}}]}}}}}}}}\n",
            own_class = name("class", LinkKind::PriorityClass),
            account = name("account", LinkKind::Binding),
            service = name("front", LinkKind::Route),
            app = name("app", LinkKind::HealthCheck),
        );
        project.write(&format!("unit-{unit}/all.yaml"), format!("---\n{}", objects.replace("--- ", "---\n")));
    }
}

/// The exit code, and each error by its check and object.
fn errors(run: &Execution) -> (Option<i32>, BTreeSet<String>) {
    (run.code, run.summary().into_iter().filter(|line| line.starts_with("error")).collect())
}

#[test]
#[ignore = "nightly: it takes twelve trials, and unit tests cover what a change reaches"]
fn a_scoped_run_gives_the_errors_of_a_whole_one() {
    let mut config = Config { max_shrink_iters: 0, failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = CASES;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(SEED);
    }
    let failing = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&cases(), |case| {
        let project = Project::new();
        project.write("cluster/sync.yaml", flux_bootstrap());
        (0..UNITS).for_each(|unit| case.write(&project, unit, None));
        commit_base(&project);
        case.write(&project, case.links[0].to, Some(case.edit));
        let scoped = errors(&change(&project, ""));
        let whole = errors(&change(&project, "--all"));
        println!("{case:?}: {whole:?}");
        prop_assert!(matches!(whole.0, Some(0 | 1)), "the whole run gave no verdict");
        failing.set(failing.get() + usize::from(whole.0 == Some(1)));
        prop_assert_eq!(scoped, whole);
        Ok(())
    });
    outcome.unwrap();
    assert!(failing.get() > 0, "no edit broke anything, so nothing was compared");
}
