//! Holds a program at its start and points its concealed arguments at their values: see ptrace(2) and proc_pid_stat(5).
//! All `unsafe` code for that is here.
#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::{fs::FileExt, process::CommandExt},
    ptr::null_mut,
};

use libc::{c_int, c_void, pid_t};

use super::CONCEALED;

const WORD: usize = size_of::<usize>();
/// The fields of /proc/PID/stat that tell where the count of the arguments is, where their texts start, and where the
/// variables do.
const STACK_FIELD: usize = 28;
const ARGUMENTS_FIELD: usize = 48;
const VARIABLES_FIELD: usize = 50;

/// Makes one request of ptrace(2), with a number as its data. C libraries differ in the type of a request.
macro_rules! ptrace {
    ($request:expr, $pid:expr, $data:expr) => {{
        let pid: pid_t = $pid;
        let data: c_int = $data;
        // SAFETY: none of the requests made here reads or writes this process's memory.
        match unsafe { libc::ptrace($request, pid, null_mut::<c_void>(), data as usize) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }};
}

fn be_traced() -> io::Result<()> {
    ptrace!(libc::PTRACE_TRACEME, 0, 0)
}

/// Makes a command stop once its program is loaded. The thread that spawns `command` must then call [`release_child`].
pub fn stop_at_start(command: &mut std::process::Command) {
    // SAFETY: the function makes one system call and allocates nothing.
    unsafe { command.pre_exec(be_traced) };
}

/// Gives a child that has stopped at its start its arguments, and lets it run.
pub fn release_child(pid: u32) -> io::Result<()> {
    let pid = pid.cast_signed();
    or_kill(pid, next_stop(pid).and_then(|_| reveal(pid)))
}

/// Gives a script that stops itself before its `exec` its arguments after that `exec`, and lets it run.
pub fn release_script(pid: u32) -> io::Result<()> {
    let pid = pid.cast_signed();
    or_kill(pid, follow_to_exec(pid).and_then(|()| reveal(pid)))
}

/// Traces a stopped script, and continues it until its `exec`.
fn follow_to_exec(pid: pid_t) -> io::Result<()> {
    ptrace!(libc::PTRACE_SEIZE, pid, libc::PTRACE_O_TRACEEXEC)?;
    loop {
        let status = next_stop(pid)?;
        let passed_on = match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_EXEC, _) => return Ok(()),
            // Whether it stopped before it was seized or after, only this signal ends that for good.
            (_, libc::SIGSTOP) => {
                signal(pid, libc::SIGCONT);
                0
            }
            (0, other) => other,
            _ => 0,
        };
        ptrace!(libc::PTRACE_CONT, pid, passed_on)?;
    }
}

/// Waits for a traced process's next stop, and returns its wait status. Fails if the process has ended.
fn next_stop(pid: pid_t) -> io::Result<c_int> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    while unsafe { libc::waitpid(pid, &raw mut status, libc::__WALL) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    if libc::WIFSTOPPED(status) { Ok(status) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
}

/// Kills the process if `result` is an error. A program must not run with a variable's name for an argument, nor stay
/// stopped.
fn or_kill(pid: pid_t, result: io::Result<()>) -> io::Result<()> {
    if result.as_ref().is_err_and(|error| error.raw_os_error() != Some(libc::ESRCH)) {
        signal(pid, libc::SIGKILL);
        // Its parent learns of its end only after its tracer has.
        let _ = next_stop(pid);
    }
    result
}

fn signal(pid: pid_t, number: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid, number) };
}

/// Points each concealed argument of a program that is held at its start at its variable's value, and stops tracing the
/// program.
fn reveal(pid: pid_t) -> io::Result<()> {
    let read = |name: &str| fs::read(format!("/proc/{pid}/{name}"));
    let unexpected = || io::Error::other("its stack is not laid out as on Linux");
    let stat = String::from_utf8_lossy(&read("stat")?).into_owned();
    // The second field is the program's name, in brackets, and may hold spaces.
    let fields = Vec::from_iter(stat.rsplit(')').next().unwrap_or_default().split_whitespace());
    let address =
        |field: usize| fields.get(field - 3).and_then(|number| number.parse::<usize>().ok()).ok_or_else(unexpected);
    let environment = read("environ")?;
    let command_line = read("cmdline")?;
    let variables = Vec::from_iter(texts(&environment, address(VARIABLES_FIELD)?));
    let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
    for (index, (own, name)) in texts(&command_line, address(ARGUMENTS_FIELD)?).enumerate() {
        let is_its = |variable: &[u8]| variable.strip_prefix(name).is_some_and(|rest| rest.starts_with(b"="));
        let found = variables.iter().find(|(_, variable)| name.starts_with(CONCEALED.as_bytes()) && is_its(variable));
        let Some((variable, _)) = found else { continue };
        let slot = (address(STACK_FIELD)? + (index + 1) * WORD) as u64;
        let mut pointer = [0; WORD];
        memory.read_exact_at(&mut pointer, slot)?;
        if usize::from_ne_bytes(pointer) != own {
            return Err(unexpected());
        }
        memory.write_all_at(&(variable + name.len() + 1).to_ne_bytes(), slot)?;
    }
    ptrace!(libc::PTRACE_DETACH, pid, 0)
}

/// Returns each zero-terminated text of a block that lies at `start`, with its address.
fn texts(block: &[u8], start: usize) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = start;
    block.split(|byte| *byte == 0).map(move |text| {
        let address = next;
        next += text.len() + 1;
        (address, text)
    })
}
