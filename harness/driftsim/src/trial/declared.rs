//! What the units of a delivery declare. The cluster hears of it beforehand, so that it can tell the user's environment from
//! a release's own needs.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_cluster::ExpectedObjects;
use driftsim_core::{
    object::Object,
    plan::{Action, Delivery, Source},
    recording::{Declared, Role, StepKind, unit_name},
    yaml,
};
use driftsim_engines::{
    PreparedUnit,
    helm::{Build, Renderer, Template},
};
use serde_json::{Value, json};

use super::{
    apply, capabilities, looked_up,
    releases::{GivenUnit, GivenUnits},
    testbed::Testbed,
};

/// How often a chart is rendered. A second rendering shows which fields are unstable.
#[derive(Clone, Copy)]
pub(super) enum Rendering {
    Once,
    Twice,
}

/// The objects of one unit, or `None` if its source does not render. A unit without builds keeps its `previous` objects.
///
/// A unit inside a repository must not hide the others' objects, so a build of it that fails only adds nothing. Its objects
/// are marked with its name, and leave out the further units that it defines.
pub(super) fn by_unit(
    testbed: &Testbed,
    renderer: &Renderer,
    unit: &PreparedUnit,
    previous: &GivenUnit,
    rendering: Rendering,
) -> Result<Option<Vec<Declared>>> {
    let Some(builds) = &unit.builds else {
        return Ok(previous.objects.clone().or_else(|| unit.key.is_some().then(Vec::new)));
    };
    let mut objects = Vec::new();
    for build in builds {
        let built = match rendering {
            Rendering::Once => renderer.build_once(build)?,
            Rendering::Twice => renderer.build(build)?,
        };
        match built {
            Ok(built) => objects.extend(built),
            Err(_) if unit.key.is_some() => {}
            Err(_) => return Ok(None),
        }
    }
    if let Some(key) = &unit.key {
        objects.retain(|declared| !testbed.engine.is_own(&declared.object.key()));
        for declared in &mut objects {
            declared.member = Some(unit_name(key));
        }
    }
    Ok(Some(objects))
}

/// Tells the cluster what a delivery is about to bring, and returns those objects.
pub(super) fn announce(
    testbed: &Testbed,
    delivery: &Delivery,
    units: &[PreparedUnit],
    previous: &GivenUnits,
    unchanged: bool,
) -> Result<Vec<Declared>> {
    let renderer = testbed.renderer()?;
    let is_change = delivery.kind != StepKind::Install;
    let is_baseline = testbed.context.plan.is_baseline(delivery);
    let mut expected =
        ExpectedObjects { unit: delivery.unit.name.clone(), is_change, is_baseline, ..ExpectedObjects::default() };
    // For a repository, the evidence of what the user's cluster holds is its base, and not the later steps.
    if delivery.source.as_repository().is_none() {
        add_later_steps(testbed, delivery, &mut expected);
    }
    let stands_in_for_apis = testbed.cluster().takes_stand_ins() && !expected.precedes_others && !unchanged;
    let mut objects = Vec::new();
    let mut renders = true;
    let mut values = Vec::new();
    let nothing = GivenUnit::default();
    let rendered = render_all(testbed, &renderer, units, previous, unchanged, &expected.later)?;
    for (unit, mut own) in units.iter().zip(rendered) {
        let previous = previous.get(&unit.key).unwrap_or(&nothing);
        if let [template] = &Build::templates(unit.builds.as_deref().unwrap_or_default())[..]
            && stands_in_for_apis
        {
            for mut declared in capabilities::turned_on(&renderer, template, own.as_deref().unwrap_or_default())? {
                declared.member = unit.key.as_ref().map(unit_name);
                expected.optional.push(declared.object.key());
                own.get_or_insert_default().push(declared);
            }
        }
        renders &= own.is_some();
        objects.extend(own.unwrap_or_default());
        objects.extend(unit.creates_namespace.as_deref().map(namespace));
        if is_change {
            for build in unit.builds.as_ref().unwrap_or(&previous.builds) {
                values.extend(chosen_by_user(testbed, build)?);
            }
        }
    }
    expected.objects = renders.then(|| objects.clone());
    expected.values = (!matches!(delivery.source, Source::Manifests(_))).then_some(values);
    testbed.cluster().expect(expected)?;
    Ok(objects)
}

/// The objects of each unit, or `None` for one that does not render even with stand-ins for the Secrets that it looks up.
/// The user applies the `later` objects.
fn render_all(
    testbed: &Testbed,
    renderer: &Renderer,
    units: &[PreparedUnit],
    previous: &GivenUnits,
    unchanged: bool,
    later: &[Object],
) -> Result<Vec<Option<Vec<Declared>>>> {
    let nothing = GivenUnit::default();
    let render = |unit: &PreparedUnit| {
        let previous = previous.get(&unit.key).unwrap_or(&nothing);
        match &previous.objects {
            Some(known) if unchanged && !known.is_empty() => Ok(Some(known.clone())),
            _ => by_unit(testbed, renderer, unit, previous, Rendering::Once),
        }
    };
    let mut rendered = units.iter().map(render).collect::<Result<Vec<_>>>()?;
    let cluster = testbed.cluster();
    if !cluster.takes_stand_ins() {
        return Ok(rendered);
    }
    let declared = rendered.iter().flatten().flatten().map(|declared| &declared.object);
    let coming: BTreeSet<_> = declared.chain(later).map(Object::key).collect();
    // What has rendered as an install may not do so as an upgrade.
    let was_install = |unit: &PreparedUnit| {
        let builds = &previous.get(&unit.key).unwrap_or(&nothing).builds;
        builds.is_empty() || Build::templates(builds).iter().any(|template| !template.is_upgrade)
    };
    let is_doubtful = |(unit, own): &(&PreparedUnit, &mut Option<Vec<Declared>>)| {
        (unchanged && was_install(unit)) || own.as_ref().is_none_or(Vec::is_empty)
    };
    for (unit, own) in units.iter().zip(&mut rendered).filter(is_doubtful) {
        for template in Build::templates(unit.builds.as_deref().unwrap_or_default()) {
            if looked_up::stand_in(cluster, renderer, &template, &coming)? {
                *own = render(unit)?;
            }
        }
    }
    Ok(rendered)
}

/// Notes what the steps from `delivery` on will bring: other releases, and the user's own objects.
fn add_later_steps(testbed: &Testbed, delivery: &Delivery, expected: &mut ExpectedObjects) {
    for step in testbed.context.plan.steps.iter().skip_while(|step| step.name != delivery.step) {
        match &step.action {
            Action::Deliver(other) if other.kind == StepKind::Install && other.unit.name != delivery.unit.name => {
                expected.precedes_others = true;
            }
            Action::Apply(applied) => expected.later.extend(apply::objects_of(testbed, applied)),
            _ => {}
        }
    }
}

/// The declaration of a namespace that the engine creates.
fn namespace(name: &str) -> Declared {
    Declared::new(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).into(),
        "",
        Role::Resource,
    )
}

/// The parts of a build in which a name is the user's choice: a chart's values, and the whole of a plain object.
fn chosen_by_user(testbed: &Testbed, build: &Build) -> Result<Vec<Value>> {
    Ok(match build {
        Build::Helm(template) => values_of(template)?,
        Build::Objects { objects, .. } => {
            let delivered = objects.iter().filter(|declared| !testbed.engine.is_own(&declared.object.key()));
            delivered.map(|declared| declared.object.to_value()).collect()
        }
        Build::Folder(_) => Vec::new(),
    })
}

/// The defaults of a chart and its subcharts, and then the user's values.
fn values_of(template: &Template) -> Result<Vec<Value>> {
    let texts = template.chart.texts()?;
    let files = texts.iter().filter(|(path, _)| path.rsplit('/').next() == Some("values.yaml"));
    let defaults = files.flat_map(|(path, text)| yaml::documents(path, text).unwrap_or_default());
    Ok(defaults.map(|document| document.value).chain([template.values.tree().clone()]).collect())
}
