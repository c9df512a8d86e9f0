//! Gives a project's charts a history: commits, tags and a Helm repository.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    process::Command,
};

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::support::Project;

/// The claim `data`, with these annotations.
pub fn claim(annotations: &str) -> String {
    format!(
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: data, annotations: {{{annotations}}}}}
spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}\n"
    )
}

/// Runs git in the project, without the user's settings. The arguments are split at spaces.
pub fn git(project: &Project, args: &str) {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(project.path());
    let output =
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]).args(args.split(' ')).output();
    assert!(output.unwrap().status.success(), "git {args}");
}

/// Commits all files, with a tag.
pub fn release(project: &Project, tag: &str) {
    for args in ["init", "add --all", "commit --message=release", &format!("tag {tag}")] {
        git(project, args);
    }
}

/// Serves each version of the chart `app` from the folder of that name, until the tests end. Returns the address.
pub fn publish(project: &Project, versions: &[&str]) -> String {
    let served = project.path().join("served");
    let entry = |version: &&str| json!({"apiVersion": "v2", "name": "app", "version": version, "urls": [format!("{version}.tgz")]});
    let index = json!({"apiVersion": "v1", "entries": {"app": versions.iter().map(entry).collect::<Vec<_>>()}});
    project.write("served/index.yaml", index.to_string());
    for version in versions {
        let file = fs::File::create(served.join(format!("{version}.tgz"))).unwrap();
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        archive.append_dir_all("app", project.path().join(version)).unwrap();
        archive.into_inner().unwrap().finish().unwrap();
    }
    serve(served)
}

/// Serves the files of a folder on loopback, whatever path comes before their names, until the tests end.
pub fn serve(served: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let name = head.first().and_then(|line| line.split(' ').nth(1)?.rsplit('/').next()).unwrap_or_default();
            let (status, body) = fs::read(served.join(name)).map_or((404, Vec::new()), |body| (200, body));
            // GitHub's type for a release's files.
            let fields = "Content-Type: application/octet-stream\r\nConnection: close";
            let head = format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\n{fields}\r\n\r\n", body.len());
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    address
}
