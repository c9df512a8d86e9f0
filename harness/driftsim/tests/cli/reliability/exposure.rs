//! What other users and the network can reach of an Argo CD trial.

use std::{
    collections::BTreeSet,
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Child,
    time::Duration,
};

use rustix::process::{Signal, Uid};

use super::{
    kills::{during_the_upgrade, kill_and_expect},
    processes::{Process, family_of, signal},
    project, spawn,
};
use crate::support::Project;

#[allow(dead_code)]
#[path = "../../../../host/src/process/isolation/seccomp.rs"]
mod seccomp;

/// The local addresses of a process's listening sockets, from one of the kernel's tables.
fn listeners(process: &Process, table: &str) -> Vec<String> {
    let links = fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten();
    let held: BTreeSet<PathBuf> = links.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let text = fs::read_to_string(format!("/proc/{}/net/{table}", process.id)).unwrap_or_default();
    let listening = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let is_unix = table == "unix";
        let listens = fields[3] == if is_unix { "00010000" } else { "0A" };
        let inode = fields[if is_unix { 6 } else { 9 }];
        let address = fields.get(if is_unix { 7 } else { 1 })?;
        (listens && held.contains(Path::new(&format!("socket:[{inode}]")))).then(|| address.to_string())
    };
    text.lines().skip(1).filter_map(listening).collect()
}

fn is_argo_cds(part: &str, process: &Process) -> bool {
    process.name == "argocd" && process.has_variable(&format!("ARGOCD_BINARY_NAME=argocd-{part}"))
}

/// A trial that waits for as long as the test takes, because its controller is stopped, and that controller.
fn held_argo_cd_trial(project: &Project) -> (Child, Process) {
    let mut harness = spawn(&mut project.command("run hangs.yaml --engine argocd --format json"));
    let controller = during_the_upgrade(&mut harness, |process| is_argo_cds("application-controller", process));
    signal(controller.id, Signal::STOP);
    (harness, controller)
}

/// One trial serves both questions, because Argo CD is the dearest engine to start.
#[test]
fn argo_cds_state_is_closed_to_other_users_and_its_death_is_named() {
    let project = project();
    let (harness, controller) = held_argo_cd_trial(&project);
    let family = family_of(&harness);
    let cwd = |process: &Process| fs::read_link(format!("/proc/{}/cwd", process.id)).unwrap();
    let etcd = family.iter().find(|process| process.name == "etcd").unwrap();
    // The trial has one private folder, and the control plane another.
    let workspaces = [&controller, etcd].map(|process| cwd(process).parent().unwrap().to_owned());
    assert_eq!(workspaces.each_ref().map(|dir| dir.metadata().unwrap().permissions().mode() & 0o777), [0o700; 2]);
    let tokens = fs::read_to_string(cwd(etcd).join("tokens.csv")).unwrap();
    let tokens: Vec<&str> = tokens.lines().map(|line| line.split(',').next().unwrap()).collect();
    let mut sockets = BTreeSet::new();
    let mut ports = BTreeSet::new();
    for process in &family {
        let arguments = process.arguments().join(" ");
        assert!(!tokens.iter().any(|token| arguments.contains(token)), "{arguments}");
        for socket in listeners(process, "unix") {
            let is_private = workspaces.iter().any(|dir| cwd(process).join(&socket).starts_with(dir));
            assert!(!socket.starts_with('@') && is_private, "{socket}");
            sockets.insert(process.name.as_str());
        }
        for address in ["tcp", "tcp6"].into_iter().flat_map(|table| listeners(process, table)) {
            assert!(address.starts_with("0100007F:") && *process != controller, "{process:?} listens on {address}");
            ports.insert(process.name.as_str());
        }
        assert!(process.name != "kube-apiserver" || arguments.contains("--anonymous-auth=false"));
    }
    assert!(sockets.contains("etcd") && sockets.contains("redis-server"), "{sockets:?}");
    assert_eq!(ports, ["argocd", "driftsim", "kube-apiserver"].into());
    kill_and_expect(harness, &controller, "argocd");
}

/// A protobuf field of fewer than 16384 bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8 | 0x80, (content.len() >> 7) as u8], content].concat()
}

/// A gRPC call over plain HTTP/2 that asks the repo server to render the folder `path` of a repository.
fn generate_manifest(url: &str, path: &str) -> Vec<u8> {
    let frame = |kind: u8, flags: u8, stream: u32, content: &[u8]| {
        [&(content.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), content].concat()
    };
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", "/repository.RepoServerService/GenerateManifest"),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
    ]
    .map(|(name, value)| [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat());
    let url = field(1, url.as_bytes());
    let source = [url.clone(), field(2, path.as_bytes())].concat();
    let message = [field(1, &url), field(2, b"main"), field(5, b"app"), field(10, &source)].concat();
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
    [preface, frame(4, 0, 0, b""), frame(1, 4, 1, &headers.concat()), frame(0, 1, 1, &body)].concat()
}

/// What a loopback port answers `user`, until it has said `wanted` or has closed the connection.
fn answer(user: u32, port: u16, request: &[u8], wanted: &str) -> String {
    // Only this thread changes its user.
    let connect = move || {
        rustix::thread::set_thread_uid(Uid::from_raw(user)).unwrap();
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap()
    };
    let mut stream = std::thread::spawn(connect).join().unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let _ = stream.write_all(request);
    let mut answer = String::new();
    let mut buffer = [0; 4096];
    while !answer.contains(wanted)
        && let Ok(count @ 1..) = stream.read(&mut buffer)
    {
        answer += &String::from_utf8_lossy(&buffer[..count]);
    }
    answer
}

#[test]
#[ignore = "needs root, to connect as another user"]
fn another_user_gets_nothing_from_the_repo_server() {
    const NOBODY: u32 = 65534;
    const RENDERED: &str = r#""kind":"ConfigMap""#;
    let project = project();
    let (harness, controller) = held_argo_cd_trial(&project);
    let server = family_of(&harness).into_iter().find(|process| is_argo_cds("repo-server", process)).unwrap();
    let home = fs::read_link(format!("/proc/{}/cwd", server.id)).unwrap();
    let log = fs::read_to_string(home.with_file_name("logs/argocd-repo-server.log")).unwrap();
    let render = generate_manifest(&format!("file://{}/git/app.git", home.display()), "chart-0");
    let mut answers = BTreeSet::new();
    for address in listeners(&server, "tcp") {
        let port = u16::from_str_radix(address.split_once(':').unwrap().1, 16).unwrap();
        let (request, wanted) = match log.contains(&format!("listening on 127.0.0.1:{port}")) {
            true => (&render[..], RENDERED),
            false => (&b"GET /metrics HTTP/1.0\r\n\r\n"[..], "200 OK"),
        };
        let other = answer(NOBODY, port, request, wanted);
        let owner = answer(0, port, request, wanted);
        answers.insert((wanted, other, owner.contains(wanted)));
    }
    kill_and_expect(harness, &controller, "argocd");
    assert_eq!(answers, [RENDERED, "200 OK"].map(|wanted| (wanted, String::new(), true)).into());
}

#[test]
fn where_argo_cd_cannot_be_isolated_it_starts_only_with_the_flag() {
    let project = project();
    let run = |args: &str| project.driftsim(&format!("run fine.yaml --engine argocd --format json {args}"));
    // The kernel gives no second supervisor to a process that has one. This one's filter matches no call.
    let supervised = || {
        let _notifier = seccomp::Notifier::install(&[]).unwrap();
        (run("").exits(3), run("--allow-exposed-servers").exits(0))
    };
    let (refused, allowed) = std::thread::scope(|scope| scope.spawn(supervised).join()).unwrap();
    let reason = refused.trials()[0]["inconclusive"].to_string();
    assert!(reason.contains("cannot be isolated") && reason.contains("--allow-exposed-servers"), "{reason}");
    assert!(allowed.trials()[0]["remarks"].to_string().contains("ran without isolation"), "{}", allowed.stdout);
}
