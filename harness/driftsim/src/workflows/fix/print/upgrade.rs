//! The upgrade itself, with the values and settings of a route, in each engine's terms.

use driftsim_core::{
    chart_ref::ChartRef,
    config::{EngineSettings, MoveValue, NoteStep},
    object::{FieldPath, Segment},
    scenario::{EngineKind, PinValue, engines::HelmOptions},
    values,
};
use serde_json::{Value, json};

use super::{Snippet, UpgradeTarget, chart, kubectl};
use crate::workflows::{
    fix::markup::{code, word},
    save,
};

/// How to upgrade to `chart`: a sentence, and what to paste. Of `steps`, only those count that shape the upgrade.
pub fn to(chart: &ChartRef, steps: &[NoteStep], target: &UpgradeTarget) -> (String, Vec<Snippet>) {
    let mut settings = EngineSettings::sum(steps);
    let mut set = json!({});
    let mut pins = Vec::new();
    let mut expressions = Vec::new();
    for step in steps {
        match step {
            NoteStep::PinValue(pin) => pins.push(pin),
            NoteStep::Set(expression) => {
                expressions.extend(values::set(&mut set, expression, false).map(|()| &**expression))
            }
            _ => {}
        }
    }
    let (kind, mut spec, path) = match target.engine {
        EngineKind::Helm => {
            let forces = settings["helm"]["forceConflicts"] == true;
            return ("Upgrade.".into(), vec![helm(chart, steps, &pins, &expressions, forces, target)]);
        }
        EngineKind::Terraform => {
            let sentence = format!("Point the `helm_release` at {}, and apply.", code(chart));
            return (sentence, terraform(chart, &pins, &expressions, target));
        }
        EngineKind::ArgoCd => ("Application", settings["argocd"].take(), &["source", "helm", "valuesObject"][..]),
        EngineKind::Flux => ("HelmRelease", settings["flux"].take(), &["values"][..]),
        EngineKind::HelmOperator => ("operator", Value::Null, &[][..]),
    };
    if let Some(place) = FieldPath::of(path).entry(&mut spec).filter(|_| !expressions.is_empty()) {
        *place = set;
    }
    prune(&mut spec);
    let mut sentence = format!("Point the {kind} at {}", code(chart));
    let mut blocks = Vec::new();
    if spec.as_object().is_some_and(|spec| !spec.is_empty()) {
        sentence += ", and in the same change merge this into it, adding to the lists that it has";
        blocks.push(Snippet { language: "yaml", text: save::block(json!({"spec": spec})).trim_end().into() });
    }
    if !pins.is_empty() {
        sentence +=
            ". First read each credential with the command below, and put it where your secret values come from";
        blocks.extend(pins.iter().map(|pin| Snippet::shell(vec![kubectl::read(pin, target)])));
    }
    if steps.contains(&NoteStep::StopAutoSync) {
        sentence += ". Turn automated sync on again as it was, but not before the Application has the new version";
    }
    (sentence + ".", blocks)
}

/// Removes the maps that hold nothing.
fn prune(value: &mut Value) {
    if let Value::Object(map) = value {
        map.values_mut().for_each(prune);
        map.retain(|_, item| !item.is_null() && *item != json!({}));
    }
}

/// The `helm upgrade` command. The user's values come from the release or from a file of theirs, so the command holds
/// none of them and serves every user.
fn helm(
    chart: &ChartRef,
    steps: &[NoteStep],
    pins: &[&PinValue],
    set: &[&str],
    forces: bool,
    target: &UpgradeTarget,
) -> Snippet {
    let is_last = *chart == target.chart;
    let (mut commands, chart) = chart::for_helm(chart, target.has_subcharts);
    let release = word(&target.release);
    let namespace = word(&target.namespace);
    let mut upgrade = format!("helm upgrade {release} {chart} --namespace {namespace}");
    let moves = Vec::from_iter(steps.iter().filter_map(|step| match step {
        NoteStep::MoveValue(step) => Some(jq_move(step)),
        _ => None,
    }));
    let gives_new_values = is_last && target.has_new_values;
    let keeps_values = if gives_new_values { target.flags.keeps_values() } else { moves.is_empty() };
    let mode = match target.flags.reuse_values {
        Some(true) => "--reuse-values",
        _ if keeps_values => "--reset-then-reuse-values",
        _ => "--reset-values",
    };
    upgrade += &format!(" {mode}");
    if gives_new_values {
        upgrade += " --values \"$new_values\"";
    } else if !moves.is_empty() {
        commands.push(format!("values=$(helm get values {release} --namespace {namespace} --output json)"));
        commands.push(format!("values=$(printf %s \"$values\" | jq {})", word(moves.join(" | "))));
        upgrade = format!("printf %s \"$values\" | {upgrade} --values -");
    }
    upgrade.extend(set.iter().map(|expression| format!(" --set {}", word(expression))));
    for (pin, number) in pins.iter().zip(1..) {
        commands.push(format!("pinned_{number}=$({})", kubectl::read(pin, target)));
        upgrade += &format!(" --set-literal {}=\"$pinned_{number}\"", word(&pin.value));
    }
    let flags =
        HelmOptions { force_conflicts: forces.then_some(true), ..HelmOptions::default() }.over(target.flags.clone());
    let switches = flags.upgrade_switches().into_iter().filter(|switch| !switch.ends_with("-values"));
    upgrade.extend(switches.map(|switch| format!(" {switch}")));
    commands.push(upgrade);
    Snippet::shell(commands)
}

/// The jq filter that moves a value as [`NoteStep::edit`] does: an unset value stays unset, and the maps that it leaves
/// empty go.
fn jq_move(MoveValue { from, to }: &MoveValue) -> String {
    let path = |segments: &[Segment]| {
        let part = |(index, segment): (usize, &Segment)| match segment {
            Segment::Key(key)
                if key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_ascii_alphanumeric()) =>
            {
                format!(".{key}")
            }
            Segment::Key(key) => format!("{}[{}]", if index == 0 { "." } else { "" }, json!(key)),
            Segment::Index(index) => format!("[{index}]"),
            Segment::Named(name) => format!("[] | select(.name == {}) | .", json!(name)),
        };
        String::from_iter(segments.iter().enumerate().map(part))
    };
    let emptied =
        (1..from.0.len()).rev().map(|length| format!(" | del({} | select(. == {{}}))", path(&from.0[..length])));
    let emptied = String::from_iter(emptied);
    let from = path(&from.0);
    let to = path(&to.0);
    format!("({from} as $value | if $value == null then . else del({from}){emptied} | ({to}) = $value end)")
}

/// The lines for the `helm_release`, the variables of the pinned values, and the commands that fill those.
fn terraform(chart: &ChartRef, pins: &[&PinValue], set: &[&str], target: &UpgradeTarget) -> Vec<Snippet> {
    let string = |text: &dyn ToString| json!(text.to_string()).to_string().replace("${", "$${").replace("%{", "%%{");
    let mut lines = Vec::from_iter(match chart {
        ChartRef::Local(path) => Some(format!("chart = {}", string(&path.display()))),
        ChartRef::Oci { version, .. } | ChartRef::Http { version, .. } => {
            Some(format!("version = {}", string(version)))
        }
        ChartRef::Git { .. } | ChartRef::Release { .. } => None,
    });
    let entry = |name: &dyn ToString, value: String| format!("{{ name = {}, value = {value} }}", string(name));
    let set = set
        .iter()
        .filter_map(|expression| expression.split_once('='))
        .map(|(name, value)| entry(&name, string(&value)));
    let numbered = || pins.iter().zip(1..);
    let sensitive = numbered().map(|(pin, number)| entry(&pin.value, format!("var.pinned_{number}")));
    for (name, entries) in [("set", Vec::from_iter(set)), ("set_sensitive", sensitive.collect())] {
        if !entries.is_empty() {
            lines.push(format!("{name} = [{}]", entries.join(", ")));
        }
    }
    let variables = numbered().map(|(_, number)| format!("variable \"pinned_{number}\" {{ sensitive = true }}"));
    let exports = numbered().map(|(pin, number)| {
        format!("TF_VAR_pinned_{number}=$({}) && export TF_VAR_pinned_{number}", kubectl::read(pin, target))
    });
    let hcl = |lines: Vec<String>| Snippet { language: "hcl", text: lines.join("\n") };
    let blocks = [hcl(lines), hcl(variables.collect()), Snippet::shell(exports.collect())];
    blocks.into_iter().filter(|block| !block.text.is_empty()).collect()
}
