//! What answers behind Flux's API: the real programs as host processes, or the model.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, TcpStream},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use driftsim_cluster::{Cluster, Worker};
use driftsim_core::{InputError, plan::Plan, recording::Actor};
use driftsim_host::{
    clock::Wait,
    process::{Child, Command, Isolation, Network, free_port},
    programs::{Installed, Program, Programs},
};

use super::{
    builder::KustomizationBuilder,
    model::{self, ModelEnvironment},
    objects::WATCHED,
};
use crate::{
    ControllerChoice,
    exposure::{exposure, serve},
};

const START_LIMIT: Duration = Wait::FluxStart.unscaled();
const BIND_ATTEMPTS: usize = 3;

/// Refuses the fields that the model does not know, if the model is what would run.
pub fn check(plan: &Plan, programs: &Programs, choice: ControllerChoice) -> Result<(), InputError> {
    if wants_real(programs, choice).map_err(|error| InputError::new(format!("{error:#}")))? {
        return Ok(());
    }
    for delivery in plan.deliveries() {
        if let Some(field) = model::unmodelled_field(&delivery.unit.settings.flux) {
            let name = &delivery.unit.name;
            let error =
                InputError::new(format!("release `{name}` sets `{field}`, which the model of Flux does not have"))
                    .help("run Flux's own controllers with `--controllers real`, or remove the field");
            return Err(plan.file.place(&format!("releases.{name}.flux.{field}"), error));
        }
    }
    Ok(())
}

/// Whether a scenario's releases get the real controllers. They need both programs.
fn wants_real(programs: &Programs, choice: ControllerChoice) -> Result<bool> {
    Ok(is_wanted(programs, choice, Program::SourceController)? && is_wanted(programs, choice, Program::HelmController)?)
}

/// Whether the real `program` runs in place of its model.
fn is_wanted(programs: &Programs, choice: ControllerChoice, program: Program) -> Result<bool> {
    Ok(match choice {
        ControllerChoice::Real => true,
        ControllerChoice::Model => false,
        ControllerChoice::Auto => programs.find(program)?.is_some(),
    })
}

/// One controller, as a process or as a thread of its model.
enum RunningController {
    Real(Box<Child>),
    Model(Worker),
}

impl RunningController {
    fn ensure_running(&self) -> Result<()> {
        match self {
            Self::Real(child) => child.ensure_running(),
            Self::Model(worker) => worker.ensure_running(),
        }
    }
}

/// helm-controller and its companion on one cluster.
pub struct FluxControllers {
    /// helm-controller, unless it has been killed.
    helm: Option<RunningController>,
    /// source-controller, or for a repository kustomize-controller.
    companion: RunningController,
    /// The command that starts the real helm-controller. `None` under the model.
    helm_command: Option<Command>,
    environment: Arc<ModelEnvironment>,
    /// The real programs' versions; empty under the model.
    pub versions: BTreeMap<String, String>,
    /// A remark, if source-controller runs without isolation.
    pub exposed: Option<String>,
}

impl FluxControllers {
    pub fn start(
        environment: Arc<ModelEnvironment>,
        choice: ControllerChoice,
        events_url: &str,
        repository: Option<Arc<KustomizationBuilder>>,
    ) -> Result<Self> {
        let cluster = &environment.cluster;
        let programs = &environment.programs;
        let mut exposed = None;
        let mut versions = BTreeMap::new();
        let mut real = |program: Program| {
            let is_real = if repository.is_some() {
                is_wanted(programs, choice, program)?
            } else {
                wants_real(programs, choice)?
            };
            let installed = is_real.then(|| programs.get(program, None)).transpose()?;
            versions.extend(installed.iter().map(|installed| (program.name().to_string(), installed.version.clone())));
            anyhow::Ok(installed)
        };
        let helm_command = real(Program::HelmController)?.map(|helm| command(cluster, &helm)).transpose()?;
        // From its cache helm-controller could read the HelmChart of a moment ago, and give the old chart the new values.
        let helm_command = helm_command
            .map(|command| command.flag("events-addr", events_url).flag("feature-gates", "DirectSourceFetch=true"));
        let network = environment.helm.network();
        let helm_command = helm_command.map(|command| command.network(network));
        let companion = match &repository {
            Some(builder) => match real(Program::KustomizeController)? {
                Some(program) => {
                    let gates = "DirectSourceFetch=true,CancelHealthCheckOnNewRevision=true";
                    let log = cluster.workspace().dir("logs")?.join("kustomize-controller.log");
                    RunningController::Real(
                        command(cluster, &program)?.network(network).flag("feature-gates", gates).serve(&log)?.into(),
                    )
                }
                None => RunningController::Model(model::kustomize_controller(environment.clone(), builder.clone())),
            },
            None => match real(Program::SourceController)? {
                Some(program) => {
                    exposed = exposure(
                        programs,
                        "source-controller",
                        "other users of this machine can download your charts",
                    )?;
                    RunningController::Real(start_source_controller(cluster, &program, exposed.is_none())?.into())
                }
                None => RunningController::Model(model::source_controller(environment.clone())?),
            },
        };
        let mut controllers = Self { helm: None, companion, helm_command, environment, versions, exposed };
        controllers.revive()?;
        Ok(controllers)
    }

    pub fn is_model(&self) -> bool {
        self.helm_command.is_none()
    }

    /// Ends helm-controller as a crash would, in the middle of whatever it does.
    pub fn kill(&mut self) {
        self.helm = None;
    }

    /// Has helm-controller act as this account for the HelmReleases that name none.
    pub fn set_default_account(&mut self, account: Option<&str>) -> Result<()> {
        let former = std::mem::replace(&mut *self.environment.default_account.lock().unwrap(), account.map(Into::into));
        if former.as_deref() != account && !self.is_model() {
            self.kill();
        }
        self.revive()
    }

    /// Starts helm-controller unless it runs.
    pub fn revive(&mut self) -> Result<()> {
        if self.helm.is_none() {
            let log = self.environment.cluster.workspace().dir("logs")?.join("helm-controller.log");
            self.helm = Some(match &self.helm_command {
                Some(command) => {
                    let account = self.environment.default_account.lock().unwrap().clone();
                    let flag = account.map(|name| format!("--default-service-account={name}"));
                    RunningController::Real(command.clone().args(flag).serve(&log)?.into())
                }
                None => RunningController::Model(model::helm_controller(self.environment.clone())),
            });
        }
        Ok(())
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.helm.iter().chain([&self.companion]).try_for_each(RunningController::ensure_running)
    }
}

/// Returns the command for any of Flux's controllers. The delays change how soon Flux tries again, not what it decides.
/// An address of 0 turns a listener off.
fn command(cluster: &Cluster, program: &Installed) -> Result<Command> {
    let home = cluster.workspace().dir("flux")?;
    Ok(Command::new(&program.path)
        .env("KUBECONFIG", cluster.kubeconfig(Actor::Engine))
        .env("HOME", &home)
        .env("TMPDIR", &home)
        .args(["--metrics-addr=0", "--health-addr=0", "--concurrent=20", "--interval-jitter-percentage=0"])
        .args(["--min-retry-delay=50ms", "--max-retry-delay=2s", "--requeue-dependency=1s"])
        .flag("watch-label-selector", WATCHED))
}

/// Starts source-controller on a free port of loopback, and on another if some program takes that port first.
fn start_source_controller(cluster: &Cluster, program: &Installed, isolated: bool) -> Result<Child> {
    let start = || {
        let port = free_port()?;
        let address = format!("{}:{port}", Ipv4Addr::LOCALHOST);
        let command = (command(cluster, program)?.flag("storage-path", cluster.workspace().dir("flux/artifacts")?))
            .network(&Network::closed())
            .flag("storage-addr", &address)
            .flag("storage-adv-addr", &address);
        let log = cluster.workspace().dir("logs")?.join("source-controller.log");
        let child = serve(&command, isolated.then_some(Isolation::OwnerOnly { port }), &log)?;
        child.wait_until("source-controller's file server", START_LIMIT, || TcpStream::connect(&address).is_ok())?;
        anyhow::Ok(child)
    };
    let lost_its_port = |error: &anyhow::Error| error.to_string().contains("address already in use");
    (1..BIND_ATTEMPTS)
        .map(|_| start())
        .find(|started| !started.as_ref().is_err_and(lost_its_port))
        .unwrap_or_else(start)
}
