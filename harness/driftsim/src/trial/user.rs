//! The `patch`, `delete` and `run` steps.

use anyhow::Result;
use driftsim_cluster::api::{Patch, Reply, Write};
use driftsim_core::{
    object::{Object, ObjectPattern, picks},
    plan::Edit,
    recording::{Actor, Outcome},
    scenario::Run,
};
use driftsim_host::{clock::Wait, process::Command, programs::Program};
use serde_json::{Value, json};

use super::testbed::Testbed;

/// A write under the field manager that `kubectl edit` uses.
pub(super) const AS_A_PERSON: Write = Write::by("kubectl-edit");

/// The live objects that fit a pattern and, if there is one, a label selector.
pub(super) fn selected(testbed: &Testbed, pattern: &ObjectPattern, selector: Option<&Value>) -> Vec<Object> {
    let mut objects = testbed.matching(pattern);
    objects.retain(|object| selector.is_none_or(|selector| picks(selector, &object["metadata"]["labels"])));
    objects
}

/// Makes one edit to each object in turn, and fails at the first that the API server refuses.
pub(super) fn edit_all(
    testbed: &Testbed,
    objects: &[Object],
    edit: &Edit,
    subresource: Option<&str>,
    manager: Option<&str>,
) -> Result<Outcome> {
    let write = Write { subresource, manager: manager.unwrap_or(AS_A_PERSON.manager), ..AS_A_PERSON };
    for object in objects {
        if let Err(refusal) = edit_one(testbed, object, edit, write)? {
            return Ok(Outcome::Failed { message: format!("{}: {refusal}", object.key()) });
        }
    }
    Ok(Outcome::Succeeded)
}

/// Makes one edit as the user. Returns the object as a patch left it.
pub(super) fn edit_one(testbed: &Testbed, object: &Object, edit: &Edit, write: Write) -> Result<Reply<Option<Object>>> {
    let api = testbed.cluster().api(Actor::User);
    Ok(match edit {
        Edit::Merge(patch) => api.patch(&object.key(), Patch::Merge(patch), write)?.map(Some),
        Edit::Json(patch) => api.patch(&object.key(), Patch::Json(patch), write)?.map(Some),
        // An object that went with its owner a moment ago is deleted all the same.
        Edit::Delete(cascade) => api
            .delete_with(object, &json!({"propagationPolicy": format!("{cascade:?}")}))?
            .or_else(|refusal| if refusal.code == 404 { Ok(()) } else { Err(refusal) })
            .map(|()| None),
    })
}

/// Runs the program of a `run` step. It finds the trial's own kubectl and helm first on its PATH.
pub(super) fn run_program(testbed: &Testbed, run: &Run) -> Result<Outcome> {
    let cluster = testbed.cluster();
    let dir = &testbed.context.plan.dir;
    let bin = tempfile::tempdir_in(cluster.workspace().dir("run")?)?;
    let kubectl = testbed.context.programs.get(Program::Kubectl, None)?.path;
    let helm = testbed.context.programs.get(Program::Helm, testbed.engine.describe().helm_version.as_deref())?.path;
    for (name, program) in [("kubectl", &kubectl), ("helm", &helm)] {
        std::os::unix::fs::symlink(program, bin.path().join(name))?;
    }
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(std::iter::once(bin.path().into()).chain(std::env::split_paths(&inherited)))?;
    let program = &run.command[0];
    let args = &run.command[1..];
    let program = if program.contains('/') { dir.join(program) } else { program.into() };
    let command = (Command::new(program).args(args).dir(dir))
        .env("PATH", path)
        .env("HOME", cluster.workspace().dir("run")?)
        .env("KUBECONFIG", cluster.kubeconfig(Actor::User));
    let command = run.env.iter().fold(command, |command, (name, value)| command.env(name, value));
    let output = command.output(run.timeout.map_or(cluster.clock().duration(Wait::RunStep), |span| span.0))?;
    if output.success() {
        return Ok(Outcome::Succeeded);
    }
    let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
    Ok(Outcome::Failed { message: format!("`{}` ended with {}: {}", run.command[0], output.status, said.trim()) })
}
