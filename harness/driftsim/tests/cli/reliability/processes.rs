//! The processes below one that a test started.

use std::{
    fs,
    process::Child,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// A process by its id and start time, which together are never used again.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: i32,
    parent: i32,
    started: String,
    pub name: String,
}

/// Every process of the machine, except for zombies.
fn processes() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (head, tail) = stat.rsplit_once(") ")?;
        let (id, name) = head.split_once(" (")?;
        let fields = tail.split(' ').collect::<Vec<_>>();
        let process = Process {
            id: id.parse().ok()?,
            parent: fields[1].parse().ok()?,
            started: fields[19].into(),
            name: name.into(),
        };
        (fields[0] != "Z").then_some(process)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
}

pub fn signal(id: i32, signal: Signal) {
    kill_process(Pid::from_raw(id).unwrap(), signal).unwrap();
}

/// Waits until the condition holds, and panics after two minutes.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Waits until all of these processes have ended.
pub fn none_survives(family: &[Process]) {
    eventually(|| {
        !processes().iter().any(|alive| family.iter().any(|own| (own.id, &own.started) == (alive.id, &alive.started)))
    });
}

/// The child, then all its descendants.
pub fn family_of(child: &Child) -> Vec<Process> {
    let all = processes();
    let mut family: Vec<Process> =
        all.iter().filter(|process| process.id == child.id().cast_signed()).cloned().collect();
    let mut next = 0;
    while let Some(id) = family.get(next).map(|parent| parent.id) {
        family.extend(all.iter().filter(|process| process.parent == id).cloned());
        next += 1;
    }
    family
}

impl Process {
    /// Whether the environment holds `setting`, which is `NAME=VALUE`.
    pub fn has_variable(&self, setting: &str) -> bool {
        self.words("environ").iter().any(|word| word == setting)
    }

    pub fn arguments(&self) -> Vec<String> {
        self.words("cmdline")
    }

    fn words(&self, file: &str) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.id)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(Into::into).collect()
    }
}
