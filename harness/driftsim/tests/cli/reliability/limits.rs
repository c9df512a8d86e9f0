//! Input beyond a stated limit is refused within a cap on memory and on CPU time.

use std::{fs::File, io::Write};

use flate2::{Compression, write::GzEncoder};

use super::{after, project};
use crate::support::{Execution, Project};

/// Shell commands that allow 512 MiB of data, and a minute of CPU for an unoptimised build.
const CAPS: &str = "ulimit -d 524288 && ulimit -t 60";

#[track_caller]
fn refuses(project: &Project, args: &str, file: &str, limit: &str) {
    let run = Execution::of(&mut after(project, &["sh"], CAPS, args)).exits(2);
    assert!(run.stderr.contains(file) && run.stderr.contains(limit), "{args}: {}", run.stderr);
}

/// YAML that expands enormously: nine levels of nine aliases each.
fn laughs(leaf: &str) -> String {
    let level = |level: usize| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","));
    format!("a0: &a0 {leaf}\n") + &(1..10).map(level).collect::<String>()
}

#[test]
fn yaml_that_is_too_large_too_deep_or_too_aliased() {
    let project = project();
    let indented: String = (0..200).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
    for (text, limit) in [
        (format!("a: {}", "[".repeat(1_000_000)), "limit of 100 levels"),
        (indented, "limit of 100 levels"),
        (laughs("{a: {b: {c: 1}}}"), "limit of 100000 nodes"),
        (laughs(&"x".repeat(1_000_000)), "limit of 64 MiB"),
        ("#".repeat(17 << 20), "limit of 16 MiB"),
    ] {
        refuses(project.write("bad.yaml", text), "upgrade one two -f bad.yaml", "bad.yaml", limit);
    }
    let inline = laughs("[x]").replace('\n', "\n      ");
    project.write("s.yaml", format!("{}- upgrade:\n    values:\n      {inline}", project.read("fine.yaml")));
    refuses(&project, "run s.yaml", "s.yaml", "limit of 100000 nodes");
    project.write("two/Chart.yaml", project.read("two/Chart.yaml") + &laughs("[x]"));
    refuses(&project, "upgrade one two", "Chart.yaml", "limit of 100000 nodes");
}

#[test]
fn files_without_an_end() {
    let project = project();
    refuses(&project, "run /dev/zero", "/dev/zero", "limit of 16 MiB");
    refuses(&project, "upgrade one two --objects /dev/zero", "/dev/zero", "limit of 16 MiB");
    refuses(&project, "replay /dev/zero", "/dev/zero:1", "limit of 128 MiB");
}

#[test]
fn an_archive_that_expands_too_far() {
    let project = project();
    let mut header = tar::Header::new_gnu();
    header.set_path("app/values.yaml").unwrap();
    header.set_size(4 << 30);
    header.set_entry_type(tar::EntryType::Regular);
    header.set_cksum();
    let mut packed = GzEncoder::new(File::create(project.path().join("bomb.tgz")).unwrap(), Compression::fast());
    packed.write_all(header.as_bytes()).unwrap();
    for _ in 0..110 {
        packed.write_all(&vec![0; 1 << 20]).unwrap();
    }
    packed.finish().unwrap();
    refuses(&project, "upgrade one bomb.tgz", "bomb.tgz", "limit of 100 MiB");
}

#[test]
fn a_matrix_with_too_many_cells() {
    let project = project();
    let versions = |major| (0..2000).map(|minor| format!("'{major}.{minor}'")).collect::<Vec<_>>().join(", ");
    let matrix = format!("matrix: {{helm: [{}], kubernetes: [{}]}}\n", versions(3), versions(1));
    refuses(
        project.write("s.yaml", project.read("fine.yaml") + &matrix),
        "run s.yaml",
        "s.yaml:5",
        "limit of 256 cells",
    );
}
