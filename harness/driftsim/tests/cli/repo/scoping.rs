//! A run of only the units that a change reaches must find the errors that a run of all units finds.
//!
//! The repositories and their edits are drawn from a seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` draw more, or others.

use std::collections::BTreeSet;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{change, commit_base, flux_bootstrap, kustomization};
use crate::support::{Project, Run};

const UNITS: usize = 5;
/// Each case takes four trials.
const CASES: u32 = 3;
const SEED: u64 = 23;

/// How one unit leans on another.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    DependsOn,
    HealthCheck,
    PriorityClass,
    Route,
    Binding,
}

/// What a change does to the unit that is leant on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    /// It renames what the link names.
    Rename,
    RemoveUnit,
    ChangePort,
    ChangeImage,
}

#[derive(Clone, Debug)]
struct Case {
    /// Each with the unit that leans and an earlier one that is leant on. The edit is to the first link's.
    links: Vec<(Link, usize, usize)>,
    edit: Edit,
}

fn cases() -> impl Strategy<Value = Case> {
    let kind =
        prop::sample::select(vec![Link::DependsOn, Link::HealthCheck, Link::PriorityClass, Link::Route, Link::Binding]);
    let link = (kind, 1..UNITS).prop_flat_map(|(kind, from)| (Just(kind), Just(from), 0..from));
    let edit = prop_oneof![4 => Just(Edit::Rename), 2 => Just(Edit::RemoveUnit), 1 => Just(Edit::ChangePort), 1 => Just(Edit::ChangeImage)];
    (prop::collection::vec(link, 1..5), edit).prop_map(|(links, edit)| Case { links, edit })
}

impl Case {
    /// The units that `unit` leans on in this way.
    fn targets(&self, unit: usize, kind: Link) -> BTreeSet<usize> {
        self.links.iter().filter(|(own, from, _)| *own == kind && *from == unit).map(|(.., to)| *to).collect()
    }

    /// Writes one unit, with `edit` if it is the one that the change is to.
    fn write(&self, project: &Project, unit: usize, edit: Option<Edit>) {
        let (edited_link, ..) = self.links[0];
        let name = |stem: &str, link| {
            let is_renamed = edit == Some(Edit::Rename) && edited_link == link;
            format!("{}-{unit}", if is_renamed { "renamed" } else { stem })
        };
        let list = |kind, entry: &dyn Fn(usize) -> String| {
            Vec::from_iter(self.targets(unit, kind).into_iter().map(entry)).join(", ")
        };
        let awaited = list(Link::DependsOn, &|to| format!("{{name: unit-{to}}}"));
        let checks = list(Link::HealthCheck, &|to| {
            format!("{{apiVersion: apps/v1, kind: Deployment, name: app-{to}, namespace: team-{to}}}")
        });
        let spec = format!(", prune: true, timeout: 30s, dependsOn: [{awaited}], healthChecks: [{checks}]");
        let own = kustomization(&format!("unit-{unit}"), &spec).replacen(
            &format!("unit-{unit}"),
            &name("unit", Link::DependsOn),
            1,
        );
        project.write(&format!("cluster/unit-{unit}.yaml"), if edit == Some(Edit::RemoveUnit) { "" } else { &own });

        let class = self.targets(unit, Link::PriorityClass).first().map_or(String::new(), |to| format!("class-{to}"));
        let backends = list(Link::Route, &|to| format!("{{name: front-{to}, namespace: team-{to}, port: 80}}"));
        let subjects =
            list(Link::Binding, &|to| format!("{{kind: ServiceAccount, name: account-{to}, namespace: team-{to}}}"));
        let port = if edit == Some(Edit::ChangePort) { 81 } else { 80 };
        let tag = if edit == Some(Edit::ChangeImage) { 2 } else { 1 };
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
            own_class = name("class", Link::PriorityClass),
            account = name("account", Link::Binding),
            service = name("front", Link::Route),
            app = name("app", Link::HealthCheck),
        );
        project.write(&format!("unit-{unit}/all.yaml"), format!("---\n{}", objects.replace("--- ", "---\n")));
    }
}

/// The exit code, and each error by its check and object.
fn errors(run: &Run) -> (Option<i32>, BTreeSet<String>) {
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
        let (.., edited) = case.links[0];
        case.write(&project, edited, Some(case.edit));
        let [scoped, whole] = ["", "--all"].map(|flags| errors(&change(&project, flags)));
        println!("{case:?}: {whole:?}");
        prop_assert!(matches!(whole.0, Some(0 | 1)), "the whole run gave no verdict");
        failing.set(failing.get() + usize::from(whole.0 == Some(1)));
        prop_assert_eq!(scoped, whole);
        Ok(())
    });
    outcome.unwrap();
    assert!(failing.get() > 0, "no edit broke anything, so nothing was compared");
}
