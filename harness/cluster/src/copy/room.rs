//! The room that the pods of other namespaces take on each node.

use std::collections::BTreeMap;

use driftsim_core::object::{Object, items, text};
use serde_json::Value;

/// Thousandths of each resource, by its name.
type Amounts = BTreeMap<String, f64>;

/// What pods that are not copied request, by the name of their node.
#[derive(Default)]
pub(super) struct TakenRoom(BTreeMap<String, Amounts>);

impl TakenRoom {
    /// Counts a pod that has a node and has not ended, as the scheduler does.
    pub fn add(&mut self, pod: &Object) {
        let spec = &pod["spec"];
        let requests = |container: &Value| amounts(&container["resources"]["requests"]);
        let (sidecars, steps): (Vec<_>, Vec<_>) =
            items(&spec["initContainers"]).iter().partition(|container| container["restartPolicy"] == "Always");
        let mut needed = Amounts::from([("pods".into(), 1000.0)]);
        for container in items(&spec["containers"]).iter().chain(sidecars) {
            combine(&mut needed, requests(container), |sum, more| sum + more);
        }
        for peak in steps.into_iter().chain([spec]) {
            combine(&mut needed, requests(peak), f64::max);
        }
        combine(&mut needed, amounts(&spec["overhead"]), |sum, more| sum + more);
        combine(self.0.entry(text(&spec["nodeName"]).into()).or_default(), needed, |sum, more| sum + more);
    }

    /// Returns the node with only the room that is left on it.
    pub fn left_on(&self, node: &Object) -> Object {
        let mut smaller = node.to_value();
        for (resource, all) in amounts(&node["status"]["allocatable"]) {
            if let Some(taken) = self.0.get(node.name()).and_then(|taken| taken.get(&resource)) {
                let left = (all - taken).max(0.0).round();
                let quantity = if resource == "cpu" { format!("{left}m") } else { (left / 1000.0).floor().to_string() };
                smaller["status"]["allocatable"][&resource] = quantity.into();
            }
        }
        smaller.into()
    }
}

fn combine(total: &mut Amounts, more: Amounts, by: fn(f64, f64) -> f64) {
    for (resource, amount) in more {
        let own = total.entry(resource).or_default();
        *own = by(*own, amount);
    }
}

fn amounts(list: &Value) -> Amounts {
    let all = list.as_object().into_iter().flatten();
    all.filter_map(|(resource, quantity)| Some((resource.clone(), parse(text(quantity))? * 1000.0))).collect()
}

/// Reads a Kubernetes quantity, such as `250m`, `1Gi` or `12e6`.
fn parse(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let position =
        |letter: &str| ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|own| *own == letter);
    let suffix = &quantity[number.len()..];
    let factor = match suffix.strip_suffix('i') {
        Some(letter) => 1024_f64.powi(position(&letter.replace('K', "k"))? as i32 - 3),
        None => 1000_f64.powi(position(suffix)? as i32 - 3),
    };
    Some(number.parse::<f64>().ok()? * factor)
}
