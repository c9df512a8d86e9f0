//! Runs programs and times them.

use std::{
    fs,
    io::{Read, Seek},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// How long [`poll`] waits.
const LIMIT: Duration = Duration::from_secs(900);
/// Linux's `USER_HZ`.
const TICKS_PER_SECOND: f64 = 100.0;

/// The measurements of one run of one piece of work.
pub struct Sample {
    pub seconds: f64,
    /// The CPU time of every program that was started and waited for.
    pub cpu_seconds: f64,
    /// The peak resident memory of driftsim itself, or 0 for other work.
    pub megabytes: f64,
}

/// The median of one measurement over the samples.
pub fn median(samples: &[Sample], field: fn(&Sample) -> f64) -> f64 {
    middle(samples.iter().map(field).collect())
}

/// The median of some numbers, of which there must be one.
pub fn middle(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

/// Measures the time that `work` takes, and the CPU time of the programs that it runs.
pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<Sample> {
    let cpu = children_cpu()?;
    let started = Instant::now();
    work()?;
    Ok(Sample { seconds: started.elapsed().as_secs_f64(), cpu_seconds: children_cpu()? - cpu, megabytes: 0.0 })
}

/// The CPU seconds that this process's ended children have used so far.
fn children_cpu() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit_once(") ").context("cannot read /proc/self/stat")?.1.split(' ');
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// Runs a program and returns its standard output. Any other exit status than 0 is an error.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {command:?}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let program = command.get_program().display();
    ensure!(output.status.success(), "{program} ended with {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into())
}

/// Times a program that must exit with 0, and follows its own peak memory, which `wait` would mix with its children's.
pub fn watched(command: &mut Command) -> Result<Sample> {
    watched_until(command, &[0])
}

/// As [`watched`], for a chart that may have a fault. Only an inconclusive trial is an error.
pub fn watched_to_a_verdict(command: &mut Command) -> Result<Sample> {
    watched_until(command, &[0, 1])
}

fn watched_until(command: &mut Command, exit_codes: &[i32]) -> Result<Sample> {
    let mut log = tempfile::tempfile()?;
    let mut kilobytes = 0.0;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let sample = timed(|| {
        let mut child = KillOnDrop(command.spawn()?);
        let status = format!("/proc/{}/status", child.0.id());
        poll("driftsim to end", || {
            let text = fs::read_to_string(&status)?;
            let peak = text.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
            kilobytes = peak.map_or(Ok(kilobytes), |peak| peak.trim().parse())?;
            Ok(child.0.try_wait()?.is_some())
        })?;
        let status = child.0.wait()?;
        let mut said = String::new();
        log.rewind().and_then(|()| log.read_to_string(&mut said))?;
        ensure!(status.code().is_some_and(|code| exit_codes.contains(&code)), "driftsim ended with {status}\n{said}");
        Ok(())
    })?;
    Ok(Sample { megabytes: kilobytes * 1024.0 / 1e6, ..sample })
}

/// Waits until a condition holds. `what` names the condition if the wait runs out.
pub fn poll(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + LIMIT;
    while !holds()? {
        ensure!(Instant::now() < deadline, "waited {} s for {what}", LIMIT.as_secs());
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// A child process that is killed when this value is dropped.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
