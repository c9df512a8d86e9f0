//! Checks what a scenario says about its cluster and its companions.

use super::mistake::mistake;
use crate::scenario::{ClusterKind, Scenario, engines::Mistake};

/// Refuses what a scenario says about its cluster and companions, where that cannot work.
pub(super) fn check_clusters(scenario: &Scenario) -> Result<(), Mistake> {
    let place = if scenario.cluster.is_empty() { "matrix.cluster" } else { "cluster" };
    if !scenario.cluster.is_empty() && !scenario.matrix.cluster.is_empty() {
        return Err(mistake(place, "the cluster is set here and in the matrix", "keep one"));
    }
    if scenario.clusters().contains(&ClusterKind::Existing) {
        return Err(mistake(
            place,
            "a file cannot choose an existing cluster",
            "write `kind`, and pass --cluster existing",
        ));
    }
    if !scenario.companions.is_empty() && !scenario.clusters().iter().all(|cluster| cluster.runs_pods()) {
        return Err(mistake(place, "no pod runs on `local`, so none could reach a companion", "use `kind`"));
    }
    for (name, companion) in &scenario.companions {
        let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if !plain || name.len() > 63 || !name.starts_with(|c: char| c.is_ascii_lowercase()) || name.ends_with('-') {
            let help = "use up to 63 lower-case letters, digits and dashes, beginning with a letter";
            return Err(mistake(&format!("companions.{name}"), format!("`{name}` cannot be a host name"), help));
        }
        if companion.ports.is_empty() || companion.ports.contains(&0) {
            return Err(mistake(
                &format!("companions.{name}.ports"),
                "pods need a port to reach it",
                "list one, from 1 up",
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn what_cannot_work_is_refused_at_its_place() {
        let place = |mut scenario: Value| {
            json_patch::merge(&mut scenario, &json!({"version": 1, "releases": {}, "steps": []}));
            check_clusters(&serde_json::from_value(scenario).unwrap()).err().map(|(place, _)| place)
        };
        let db = json!({"image": "db", "ports": [5432]});
        assert_eq!(place(json!({"cluster": "kind", "companions": {"db-1": db}})), None);
        assert_eq!(place(json!({"matrix": {"cluster": ["existing"]}})).unwrap(), "matrix.cluster");
        assert_eq!(place(json!({"cluster": "kind", "matrix": {"cluster": "kind"}})).unwrap(), "cluster");
        assert_eq!(place(json!({"cluster": "local", "companions": {"db": db}})).unwrap(), "cluster");
        assert_eq!(place(json!({"companions": {"../db": db}})).unwrap(), "companions.../db");
        assert_eq!(place(json!({"companions": {"db": {"image": "db", "ports": []}}})).unwrap(), "companions.db.ports");
    }
}
