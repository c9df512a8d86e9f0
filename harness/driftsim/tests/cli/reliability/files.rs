//! Full disks, bad downloads and cut recordings.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use driftsim_host::programs::{Program, Programs};

use super::{after, project};
use crate::support::Execution;

#[test]
#[ignore = "needs the right to mount a tmpfs in a mount namespace of its own"]
fn a_disk_that_fills_up_during_a_trial_is_named() {
    let project = project();
    let fill = "- run: {command: [sh, -c, 'cat /dev/zero > $HOME/filler; true']}\n- uninstall\n";
    project.write("fills.yaml", project.read("fine.yaml") + fill).write("tmp/.keep", "");
    let prelude = "mount -t tmpfs -o size=200m none tmp && export TMPDIR=$PWD/tmp";
    let run = Execution::of(&mut after(
        &project,
        &["unshare", "--mount", "sh"],
        prelude,
        "run fills.yaml --allow-exec --format json",
    ));
    let run = run.exits(3);
    assert!(run.trials()[0]["inconclusive"].to_string().contains("/tmp is full"), "{}", run.stdout);
    assert_eq!(run.summary(), [""; 0]);
}

#[test]
fn files_that_cannot_be_written_and_cut_recordings_are_named() {
    let project = project();
    // The limit is in blocks of 512 bytes. etcd's log file is 64 MB from the start.
    let limit = "ulimit -f 20000";
    // Unpacking a program would meet the limit first.
    project.driftsim("run fine.yaml --out out").exits(0);
    // An etcd from outside the cache starts with no saved log.
    let etcd = Programs::from_env(true, Default::default()).unwrap().get(Program::Etcd, None).unwrap();
    fs::copy(etcd.path, project.path().join("etcd")).unwrap();
    let mut limited = after(&project, &["sh"], limit, "run fine.yaml --format json");
    let run = Execution::of(limited.env("DRIFTSIM_ETCD", project.path().join("etcd"))).exits(3);
    let reason = run.trials()[0]["inconclusive"].to_string();
    assert!(reason.contains("etcd") && reason.contains("file too large"), "{reason}");

    // The same trial's recording serves the rest.
    let mut saved = fs::read_dir(project.path().join("out")).unwrap().map(|entry| entry.unwrap().path());
    let whole = fs::read(saved.find(|path| path.extension().is_some_and(|ending| ending == "jsonl")).unwrap()).unwrap();
    let replay = |length: usize| project.write("cut.jsonl", &whole[..length]).driftsim("replay cut.jsonl");
    assert!(replay(10).exits(2).stderr.contains("cut.jsonl:1:"));
    for length in [whole.len() / 2, whole.len() - 5] {
        assert!(replay(length).exits(3).stdout.contains("the recording is cut short"), "at {length}");
    }
    replay(whole.len()).exits(0);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let run = Execution::of(project.command("replay cut.jsonl").stdout(full)).exits(3);
    assert!(run.stderr.contains("No space left"), "{}", run.stderr);
}

#[test]
fn a_corrupted_download_is_named_and_installs_nothing() {
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", mirror.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in mirror.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n");
            // The answer has no end, so the reader has to stop by itself.
            while stream.write_all(&[0; 1 << 16]).is_ok() {}
        }
    });
    let project = project();
    let mut command = project.command("run fine.yaml --format json");
    command.env("DRIFTSIM_CACHE", "cache").env("DRIFTSIM_CONDA_MIRROR", address).env_remove("DRIFTSIM_ETCD");
    let run = Execution::of(command.env("NO_PROXY", "127.0.0.1")).exits(3);
    assert!(run.trials()[0]["inconclusive"].to_string().contains("its SHA-256 is"), "{}", run.stdout);
    let mut left = fs::read_dir(project.path().join("cache/programs")).unwrap();
    assert!(left.all(|entry| entry.unwrap().path().is_file()));
}
