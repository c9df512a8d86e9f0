//! Trials of plans that no scenario file can describe.

use std::{fs, sync::Arc};

use driftsim_cluster::Provision;
use driftsim_core::{
    plan::{EngineSpec, Plan, Selection},
    recording::{Event, Outcome},
    scenario::{EngineKind, ScenarioFile},
};
use driftsim_host::{programs::Programs, sources::Sources};

use super::{Tools, Trial};

#[test]
#[ignore = "CI: starts a cluster"]
fn a_step_can_have_an_engine_of_its_own() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("chart/templates")).unwrap();
    for (name, text) in [
        ("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0"),
        ("chart/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}"),
        ("test.yaml", "version: 1\nmatrix: {helm: 3}\nreleases: {app: }\nsteps: [install: chart, upgrade, uninstall]"),
    ] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let mut plan = Plan::new(ScenarioFile::read("test", &dir.path().join("test.yaml")).unwrap()).unwrap();
    plan.steps[1].engine = Some(EngineSpec { kind: EngineKind::Helm, helm: Some("4".into()), argocd: None });
    let cell = plan.cells(&Selection::default()).unwrap().remove(0);
    let programs = Arc::new(Programs::from_env(false, Default::default()).unwrap());
    let sources = Arc::new(Sources::new(programs.clone()).unwrap());
    let tools = Tools {
        unit_loader: driftsim_engines::UnitLoader::new(programs.clone(), sources.clone()).into(),
        sources,
        programs,
        provision: Provision::default(),
        max_clusters: 4,
        keep_logs: false,
        planes: Arc::default(),
    };

    let trial = Trial { plan: plan.into(), cell, controllers: Default::default(), policy: Default::default() };
    let recording = trial.run(&tools, None, &|_| ()).recording;
    let mut seen = Vec::new();
    for entry in &recording.entries {
        match &entry.event {
            Event::StepStart(start) => seen.push(&start.engine.programs["helm"][..1]),
            Event::StepEnd { outcome, .. } => assert_eq!(*outcome, Outcome::Succeeded),
            _ => {}
        }
    }
    assert_eq!(seen, ["3", "4", "3"]);
}
