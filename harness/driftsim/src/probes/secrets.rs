//! Renders what a step delivered with its secrets changed, to learn which fields they touch.

use anyhow::Result;
use driftsim_core::{
    object::ObjectKey,
    recording::{Declared, RenderInputs, Role, Traces},
    values::{self, Values},
};
use driftsim_engines::{
    UnitGraph, UnitLoader,
    helm::{Renderer, Template},
};
use driftsim_host::process::Workspace;
use serde_json::Value;

/// What a trial has learnt of where secrets are. It serves to redact the recording, and is no part of it.
#[derive(Default)]
pub struct KnownSecrets {
    /// The fields that the secrets of the deliveries so far touch.
    pub traces: Traces,
    /// The values that the plan does not hold: those that a repository gives its charts, and those read from Secrets.
    pub values: Vec<Value>,
}

/// Traces the secrets of the charts that one unit was given. `rendered` is what the unit declares, and `as_install` what an
/// empty cluster would get, if that was rendered.
pub(super) fn trace(
    traces: &mut Traces,
    renderer: &Renderer,
    delivered: &[Template],
    rendered: Option<&[Declared]>,
    as_install: Option<&[Declared]>,
) -> Result<()> {
    if let [template] = delivered {
        return trace_chart(traces, renderer, template, rendered, as_install);
    }
    // The unit's rendering does not say which object comes from which chart.
    delivered.iter().try_for_each(|template| {
        let rendered = renderer.render_twice(template)?.ok();
        trace_chart(traces, renderer, template, rendered.as_deref(), None)
    })
}

/// Learns what reaches these units of a repository from Secrets and through variables. Call it before their charts are traced.
pub fn trace_units(
    traces: &mut Traces,
    unit_loader: &UnitLoader,
    unit_graph: &UnitGraph,
    mut units: Vec<&ObjectKey>,
) -> Result<()> {
    // A parent's variables may become its child's.
    units.sort_by_key(|unit| unit_graph.ancestors(unit).count());
    for unit in units {
        let inputs = unit_loader.secret_inputs(unit_graph, unit)?;
        inputs.held.iter().for_each(|entry| traces.hold(entry));
        if let Some(substitution) = inputs.substitution {
            substitution.secrets.values().for_each(|value| traces.hold(value));
            traces
                .trace_variables(&substitution.inputs, &substitution.objects, &|varied| substitution.build(varied))?;
        }
    }
    Ok(())
}

/// Renders one chart again with each secret of its values and files varied, and notes which fields follow.
fn trace_chart(
    traces: &mut Traces,
    renderer: &Renderer,
    template: &Template,
    rendered: Option<&[Declared]>,
    as_install: Option<&[Declared]>,
) -> Result<()> {
    let inputs = RenderInputs { values: template.values.tree().clone(), files: template.chart.texts()?.clone() };
    let render = |template: &Template, varied: &RenderInputs| {
        let changed = varied.files.iter().filter(|(path, text)| inputs.files[*path] != **text);
        let changed = changed.map(|(path, text)| (path.as_str(), text.as_str())).collect();
        let scratch = Workspace::new()?;
        let chart = template.chart.edited(&changed, scratch.path().join("chart"))?.into();
        renderer.render(&Template { chart, values: with_tree(&template.values, &varied.values), ..template.clone() })
    };
    let in_empty_cluster = Template { lookups: false, is_upgrade: false, ..template.clone() };
    let is_known_alike = rendered.zip(as_install).is_some_and(|(rendered, as_install)| is_alike(rendered, as_install));
    // A rendering without the server costs a third.
    if is_known_alike {
        return traces.trace(&inputs, rendered, &|varied| render(&in_empty_cluster, varied));
    }
    traces.trace(&inputs, rendered, &|varied| render(template, varied))?;
    // A chart that prefers what `lookup` finds does not show where a changed value would go.
    if as_install.is_some() && template.lookups && template.questions()?.looks_up {
        let template = Template { skip_crds: true, ..in_empty_cluster };
        traces.trace(&inputs, as_install, &|varied| render(&template, varied))?;
    }
    Ok(())
}

/// Whether an install in an empty cluster gives the very objects that were `rendered`, but for those in `crds/`.
fn is_alike(rendered: &[Declared], as_install: &[Declared]) -> bool {
    let templated = rendered.iter().filter(|declared| declared.role != Role::CrdFolder);
    templated.map(|declared| &declared.object).eq(as_install.iter().map(|declared| &declared.object))
}

/// Values that amount to `tree`. They keep those of the `given` `--set` expressions that still hold, because Helm prints a
/// large integer differently if a file gives it.
fn with_tree(given: &Values, tree: &Value) -> Values {
    if given.tree() == tree {
        return given.clone();
    }
    let mut varied = Values::from(tree.clone());
    for expression in given.set() {
        let mut after = tree.clone();
        if values::set(&mut after, expression, false).is_ok() && after == *tree {
            varied.push_set(expression).ok();
        }
    }
    varied
}
