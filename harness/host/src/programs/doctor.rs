//! What is on this machine, and what a run would download.

use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;
use tabled::{builder::Builder, settings::Style};

use super::{
    Program, Programs,
    download::server,
    installable::Pinned,
    integrity::Depth,
    own::{run, search},
};

/// What `driftsim upgrade` needs with no options.
const DEFAULT_TRIAL: [Program; 5] =
    [Program::Etcd, Program::KubeApiserver, Program::KubeControllerManager, Program::KubeScheduler, Program::Helm];

/// Whether a trial could have a program.
enum Availability {
    Present,
    Obtainable,
    Missing,
}

/// One program's row in the table.
struct DoctorRow {
    state: Availability,
    version: String,
    detail: String,
    /// A paragraph for each cached version that does not work.
    faults: String,
}

impl Programs {
    /// The text of `driftsim doctor`, and whether a default trial could run. Downloads nothing.
    pub fn doctor(&self) -> (String, bool) {
        let mut table = Builder::new();
        table.push_record(["program", "needed for", "version", "state"]);
        let mut missing = Vec::new();
        let mut to_download = Vec::new();
        let mut all_faults = String::new();
        for program in Program::ALL {
            let DoctorRow { state, version, detail, faults } = self.row(program);
            all_faults += &faults;
            table.push_record([program.name(), purpose(program), &version, &detail]);
            match state {
                Availability::Missing if DEFAULT_TRIAL.contains(&program) => missing.push(program.name()),
                Availability::Obtainable if DEFAULT_TRIAL.contains(&program) => to_download.push(program.name()),
                _ => {}
            }
        }
        let git = search(Path::new("git"), &self.settings.search_path);
        let git = git.map_or_else(|| "missing: put it on PATH".into(), |path| format!("yours: {}", path.display()));
        table.push_record(["git", "git sources, Argo CD", "", &git]);
        let verdict = match (&*missing, &*to_download) {
            ([], []) => "A default trial can run.".into(),
            ([], names) => format!("A default trial can run, after it has downloaded {}.", names.join(", ")),
            (names, _) => format!("A default trial cannot run: it lacks {}.", names.join(", ")),
        };
        let table = table.build().with(Style::psql()).to_string();
        let table: Vec<&str> = table.lines().map(str::trim_end).collect();
        let platform = &self.settings.platform;
        let cache = self.cache().display();
        let channel = server(&self.settings.channel);
        let text = format!(
            "{}\n\nplatform: {platform}\ncache:    {cache}\npackages: {channel}\n\n{all_faults}{verdict}\n",
            table.join("\n")
        );
        (text, missing.is_empty())
    }

    fn row(&self, program: Program) -> DoctorRow {
        if let Some(own) = self.own(program) {
            return DoctorRow {
                state: Availability::Present,
                version: own.version,
                detail: format!("yours: {}", own.path.display()),
                faults: String::new(),
            };
        }
        let Ok(pinned) = self.obtainable(program, self.companion_version(program).as_deref()) else {
            let detail = format!("missing: no package, set {}", program.setting());
            return DoctorRow { state: Availability::Missing, version: String::new(), detail, faults: String::new() };
        };
        let mut sound = Vec::new();
        let mut damaged = Vec::new();
        let mut faults = String::new();
        let pins = self.pins(program);
        let unpinned = pins.iter().all(|pin| pin.version() != pinned.version()).then_some(&pinned);
        for pin in pins.iter().chain(unpinned) {
            match self.examine(program, pin) {
                Ok(true) => sound.push(pin.version()),
                Ok(false) => {}
                Err(fault) => {
                    let entry = pin.entry(self.cache(), program);
                    let dir = entry.dir().display();
                    faults += &format!("{fault:#}\n  help: remove {dir}, and the next trial installs it again\n\n");
                    damaged.push(pin.version());
                }
            }
        }
        let (state, detail) = match &pinned {
            _ if sound.contains(&pinned.version()) => (Availability::Present, "installed".into()),
            _ if damaged.contains(&pinned.version()) => (Availability::Missing, "damaged: see below".into()),
            _ if self.offline() => {
                (Availability::Missing, format!("missing: leave out --offline, or set {}", program.setting()))
            }
            Pinned::Packages(bundle) => {
                (Availability::Obtainable, format!("on first use ({})", HumanBytes(bundle.size())))
            }
            Pinned::Released(_) => (Availability::Obtainable, "on first use".into()),
            Pinned::Image { .. } => (Availability::Obtainable, "with --controllers real; else a model".into()),
        };
        sound.retain(|other| *other != pinned.version());
        let others =
            if sound.is_empty() { String::new() } else { format!("; also in the cache: {}", sound.join(", ")) };
        DoctorRow { state, version: pinned.version().into(), detail: detail + &others, faults }
    }

    /// Whether a version is cached and works. Running it finds what its hash cannot: a broken library, or a `noexec`
    /// mount.
    fn examine(&self, program: Program, pin: &Pinned) -> Result<bool> {
        let Some(binary) = pin.entry(self.cache(), program).binary(Depth::Full)? else { return Ok(false) };
        program.version_args().map(|args| run(&binary, args)).transpose().map(|_| true)
    }
}

/// What a program is needed for, in the table's words.
fn purpose(program: Program) -> &'static str {
    match program {
        Program::Etcd | Program::KubeApiserver | Program::KubeControllerManager | Program::KubeScheduler => {
            "the local cluster"
        }
        Program::Kubectl => "applying objects",
        Program::Kind => "--cluster kind",
        Program::Helm => "every trial",
        Program::ArgoCd | Program::Redis => "Argo CD",
        Program::RedisCli => "repositories under Argo CD",
        Program::Kustomize => "Kustomize folders",
        Program::Flux => "Flux",
        Program::Helmfile => "helmfiles",
        Program::OpenTofu | Program::HelmProvider => "Terraform",
        Program::SourceController | Program::HelmController | Program::KustomizeController => "the real Flux",
        Program::HelmOperator => "the real helm-operator",
    }
}
