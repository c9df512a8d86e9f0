//! The `patch`, `delete` and `run` steps.

use std::time::Duration;

use anyhow::Result;
use driftsim_cluster::api::{Patch, Reply, Write};
use driftsim_core::{
    object::Object,
    plan::Edit,
    recording::{Actor, Outcome},
    scenario::Run,
};
use driftsim_host::{process::Command, programs::Program};
use serde_json::json;

use super::session::Session;

pub(super) const AS_A_PERSON: Write = Write::by("kubectl-edit");
const RUN_LIMIT: Duration = Duration::from_secs(60);

impl Session<'_> {
    pub fn edit(
        &self,
        objects: &[Object],
        edit: &Edit,
        subresource: Option<&str>,
        manager: Option<&str>,
    ) -> Result<Outcome> {
        let write = Write { subresource, manager: manager.unwrap_or(AS_A_PERSON.manager), ..AS_A_PERSON };
        for object in objects {
            if let Err(refusal) = self.change(object, edit, write)? {
                return Ok(Outcome::Failed { message: format!("{}: {refusal}", object.key()) });
            }
        }
        Ok(Outcome::Succeeded)
    }

    /// Makes one edit as the user. Returns the object as a patch left it.
    pub fn change(&self, object: &Object, edit: &Edit, write: Write) -> Result<Reply<Option<Object>>> {
        let api = self.context.cluster.api(Actor::User);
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

    /// The program finds the trial's own kubectl and helm first on its PATH.
    pub fn run_program(&self, run: &Run) -> Result<Outcome> {
        let cluster = &self.context.cluster;
        let dir = &self.context.plan.dir;
        let bin = tempfile::tempdir_in(cluster.workspace().dir("run")?)?;
        let kubectl = self.context.programs.get(Program::Kubectl, None)?.path;
        let helm = self.context.programs.get(Program::Helm, self.engine.describe().helm_version.as_deref())?.path;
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
        let output = command.output(run.timeout.map_or(RUN_LIMIT, |span| span.0))?;
        if output.success() {
            return Ok(Outcome::Succeeded);
        }
        let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
        Ok(Outcome::Failed { message: format!("`{}` ended with {}: {}", run.command[0], output.status, said.trim()) })
    }
}
