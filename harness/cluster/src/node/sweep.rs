//! Hooks that delete a finished Job of their chart, so that the next upgrade can create it anew.
//!
//! No container runs, so a hook is taken to do that if it has the right to and is told which Job.

use driftsim_core::{
    object::{Object, items, text},
    pods::{account_of, allows, containers, inputs, mentions, rules_of},
};
use driftsim_host::clock::Wait;
use serde_json::Value;

use super::{action::NodeOperation, pass::NodePass};
use crate::{
    mirror::Snapshot,
    objects::{PodExt, pods_of},
};

/// The starts of the words which say that a program deletes a Job.
const DELETING: [&str; 6] = ["delete", "remove", "clean", "prune", "purge", "sweep"];
/// The starts of the words which say that a program only looks at a Job.
const READING: [&str; 4] = ["wait", "get", "logs", "describe"];

/// Returns what a hook's pod must do before it succeeds: delete a finished Job, or wait for one to finish.
pub(super) fn next(pass: &NodePass, pod: &Object) -> Option<NodeOperation> {
    let hook = pass.workload_of(pod);
    pass.objects.get(&hook).filter(|hook| is_hook(hook))?;
    let jobs = targets(pass.objects, pod);
    if let Some(job) = jobs.iter().find(|job| job.condition_is_true("Complete")) {
        return Some(NodeOperation::Sweep { job: (*job).clone(), hook });
    }
    let waits = jobs.iter().any(|job| is_on_its_way(pass.objects, job))
        && !pass.simulation.has_waited(Wait::JobBeforeHook, pod.uid());
    waits.then_some(NodeOperation::Wait)
}

fn is_hook(object: &Object) -> bool {
    ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|name| object.annotation(name).is_some())
}

/// Whether a Job will finish. The simulated kubelet ends a pod with its first report, so a pod that has a report and
/// has not ended is stuck.
fn is_on_its_way(objects: &Snapshot, job: &Object) -> bool {
    let is_stuck = pods_of(objects, job)
        .iter()
        .any(|pod| !pod.has_ended() && (pod.container_statuses().next().is_some() || pod.unschedulable().is_some()));
    !is_stuck && job["spec"]["suspend"] != true && !job.condition_is_true("Failed")
}

/// Returns the ordinary Jobs that the pod may delete and is told to.
fn targets<'a>(objects: &'a Snapshot, pod: &Object) -> Vec<&'a Object> {
    let Some(account) = account_of(pod) else { return Vec::new() };
    let rbac: Vec<&Object> = objects.all().filter(|object| object.group() == "rbac.authorization.k8s.io").collect();
    let instructions = instructions(objects, pod);
    let is_target = |job: &&Object| {
        rules_of(&account, job.namespace(), &rbac).into_iter().any(|rule| is_told_to_delete(&instructions, rule, job))
    };
    objects.of_kind("batch", "Job").filter(|job| !is_hook(job) && !job.is_terminating()).filter(is_target).collect()
}

/// Returns the pod's commands, arguments and variables, and the scripts and settings in its ConfigMaps, as one text.
fn instructions(objects: &Snapshot, pod: &Object) -> String {
    let own = containers(pod).flat_map(|container| {
        let variables = items(&container["env"]).iter().map(|variable| &variable["value"]);
        items(&container["command"]).iter().chain(items(&container["args"])).chain(variables)
    });
    let maps = inputs(pod).into_iter().filter(|input| input.object.kind == "ConfigMap");
    let scripts =
        maps.filter_map(|input| objects.get(&input.object)?["data"].as_object()).flat_map(|data| data.values());
    Vec::from_iter(own.chain(scripts).map(text)).join(" ")
}

/// Whether `rule` lets a pod delete `job`, and the pod's `instructions` point to that.
fn is_told_to_delete(instructions: &str, rule: &Value, job: &Object) -> bool {
    let names = items(&rule["resourceNames"]);
    let is_listed = names.iter().any(|name| name == job.name());
    if !allows(rule, &["delete"], "batch", "jobs") || !(names.is_empty() || is_listed) {
        return false;
    }
    let lowercase = instructions.to_lowercase();
    let says = |starts: &[&str]| {
        let mut words = lowercase.split(|letter: char| !letter.is_alphabetic());
        words.any(|word| starts.iter().any(|start| word.starts_with(start)))
    };
    let is_named = is_listed || mentions(&instructions.into(), job.name());
    if says(&DELETING) {
        return is_named || is_selected(instructions, job);
    }
    // A right that was given for Jobs alone shows what the hook is for, unless it says that it only looks.
    let is_meant = |field: &str, word: &str| items(&rule[field]).iter().any(|own| own == word);
    is_named && is_meant("verbs", "delete") && is_meant("resources", "jobs") && !says(&READING)
}

/// Whether `instructions` speak of Jobs and have a label selector, as after kubectl's `-l`, that picks `job`.
fn is_selected(instructions: &str, job: &Object) -> bool {
    let words = Vec::from_iter(
        instructions
            .split(|letter: char| letter.is_whitespace() || "\"';".contains(letter))
            .filter(|word| !word.is_empty()),
    );
    let after_flag = words.windows(2).filter(|pair| ["-l", "--selector"].contains(&pair[0])).map(|pair| pair[1]);
    let mut selectors = after_flag.chain(words.iter().filter_map(|word| word.strip_prefix("--selector=")));
    let holds = |term: &str| term.split_once('=').is_some_and(|(name, value)| job.label(name) == Some(value));
    words.iter().any(|word| ["job", "jobs"].contains(word)) && selectors.any(|selector| selector.split(',').all(holds))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hook_deletes_a_job_only_with_the_right_and_the_order_to() {
        let job = Object::from(json!({"metadata": {"name": "db-seed", "labels": {"app": "seed"}}}));
        let rule = |verb: &str, resource: &str, names: &[&str]| json!({"apiGroups": ["batch"], "resources": [resource], "verbs": [verb], "resourceNames": names});
        let exact = rule("delete", "jobs", &[]);
        let any = rule("*", "*", &[]);
        for (instructions, rule, expected) in [
            ("tidy db-seed", &exact, true),
            ("tidy", &rule("delete", "jobs", &["db-seed"]), true),
            ("kubectl wait job/db-seed && kubectl delete job/db-seed", &any, true),
            ("kubectl delete jobs -l 'app=seed'", &any, true),
            ("kubectl delete jobs -l app=seed,tier=old", &any, false),
            ("kubectl delete pods -l app=seed", &any, false),
            ("kubectl wait job/db-seed", &exact, false),
            ("report db-seed", &any, false),
            ("delete db-seed-old", &exact, false),
            ("delete db-seed", &rule("get", "jobs", &[]), false),
            ("delete db-seed", &rule("delete", "jobs", &["other"]), false),
        ] {
            assert_eq!(is_told_to_delete(instructions, rule, &job), expected, "{instructions} with {rule}");
        }
    }
}
