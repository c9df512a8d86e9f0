//! Charts in git repositories, on disk and behind a server.

use std::{fs, path::PathBuf};

use driftsim_host::sources::Sources;

use super::{Machine, snapshot};
use crate::{
    process::Command,
    servers::{ENCODED_LOGIN, LIMIT, TestRequest, TestServer, reply},
};

impl Machine {
    fn git(&self, args: &str) -> String {
        let git = Command::new("git").args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
        git.args(args.split(' ')).dir(self.path("repo")).read(LIMIT).unwrap().trim().into()
    }

    fn commit(&self) -> String {
        self.git("add --all");
        self.git("commit --message=change");
        self.git("rev-parse HEAD")
    }

    /// The sources of a run that has opened the repository as a work tree, and so takes only excerpts of its commits.
    fn sources_in_work_tree(&self) -> Sources {
        let sources = self.sources();
        sources.work_tree(&self.path("repo")).unwrap().unwrap();
        sources
    }

    /// Version 1 at the tag v1.0.0, whose commit is returned, and version 2 on main.
    fn repository(&self) -> String {
        self.chart("repo/charts/app", "1.0.0", "").chart("repo/charts/other", "1.0.0", "");
        self.write("repo/apis/a.yaml", "kind: A\n").link("repo/charts/app/crds", "../../apis");
        self.git("init --initial-branch=main");
        let first = self.commit();
        self.git("tag --annotate --message=release v1.0.0");
        self.chart("repo/charts/app", "2.0.0", "").commit();
        first
    }
}

/// Runs git's own server as a CGI program.
fn backend(root: PathBuf) -> impl Fn(&TestRequest) -> Vec<u8> {
    move |request| {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let header = |name| request.headers.get(name).cloned().unwrap_or_default();
        let output = duct::cmd!("git", "http-backend")
            .env("GIT_PROJECT_ROOT", &root)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REQUEST_METHOD", &request.method)
            .env("PATH_INFO", path)
            .env("QUERY_STRING", query)
            .env("CONTENT_TYPE", header("content-type"))
            .env("GIT_PROTOCOL", header("git-protocol"))
            .stdin_bytes(request.body.clone());
        let output = output.stdout_capture().stderr_null().run().unwrap().stdout;
        let end = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
        let head = std::str::from_utf8(&output[..end + 2]).unwrap();
        reply(if head.contains("Status: 404") { 404 } else { 200 }, head, &output[end + 4..])
    }
}

#[test]
fn a_tag_a_branch_and_a_commit_are_checked_out() {
    let machine = Machine::new();
    let first = machine.repository();
    let charts = machine.sources();
    for (revision, version, tag) in [
        ("v1.0.0", "1.0.0", Some("v1.0.0")),
        ("refs/tags/v1.0.0", "1.0.0", Some("v1.0.0")),
        ("main", "2.0.0", None),
        ("HEAD", "2.0.0", None),
        (&first, "1.0.0", None),
        (&first[..8], "1.0.0", None),
    ] {
        let chart = machine.get(&charts, &format!("git+repo#charts/app@{revision}")).unwrap();
        assert_eq!((&*chart.info.version, chart.info.tag.as_deref()), (version, tag), "{revision}");
        assert_eq!(snapshot(&chart.dir)["crds/a.yaml"], b"kind: A\n");
    }
}

#[test]
fn a_wrong_git_reference_is_bad_input() {
    let machine = Machine::new();
    machine.repository();
    machine.refuses("git+repo#charts/app@1.0.0", "no tag, branch or commit `1.0.0`\n  help: did you mean `v1.0.0`?");
    machine.refuses(&format!("git+repo#charts/app@{}", "a".repeat(40)), "no tag, branch or commit");
    machine.refuses("git+repo#charts/gone@main", "charts/gone does not exist");
    machine.refuses("git+repo#charts@main", "holds no Chart.yaml");
    machine.refuses("git+home#app@main", "there is no git repository at");
}

#[test]
fn nothing_in_a_checkout_reaches_the_machines_files() {
    let machine = Machine::new();
    machine.repository();
    machine.chart("private", "1.0.0", "").link("repo/charts/app/a", machine.path("private/Chart.yaml"));
    let dependency =
        format!("dependencies: [{{name: private, repository: 'file://{}'}}]", machine.path("private").display());
    machine.link("repo/linked", machine.path("private")).chart("repo/charts/other", "1.0.0", &dependency).commit();
    for path in ["charts/app", "linked", "charts/other"] {
        machine.refuses(&format!("git+repo#{path}@main"), "leads out of the repository");
    }
}

#[test]
fn an_excerpt_gives_the_same_charts_and_refusals_as_a_whole_checkout() {
    let machine = Machine::new();
    let first = machine.repository();
    let depends = |path: &str| format!("dependencies: [{{name: app, repository: 'file://{path}'}}]");
    machine
        .chart("app", "1.0.0", "")
        .link("repo/alias", "charts")
        .link("repo/apis/b.yaml", "../alias/other/Chart.yaml");
    machine.chart("repo/parent", "1.0.0", &depends("../alias/app"));
    machine.chart("repo/far", "1.0.0", &depends(&machine.path("app").to_string_lossy()));
    machine.chart("repo/out", "1.0.0", "").link("repo/out/a", machine.path("app/Chart.yaml"));
    machine.chart("repo/up", "1.0.0", "").link("repo/up/a", "../..");
    machine.chart("repo/loop", "1.0.0", "").link("repo/loop/a", "..");
    machine.chart("repo/knot", "1.0.0", "").link("repo/knot/a", "a");
    machine.chart("repo/windows", "1.0.0", "").write("repo/windows/run.bat", "a\n");
    machine.write("repo/.gitattributes", "*.bat text eol=crlf\n").commit();
    let whole = machine.sources();
    for (chart, expected) in [
        ("charts/app@v1.0.0", "crds/a.yaml"),
        (&format!("charts/app@{first}"), "crds/a.yaml"),
        (&format!("charts/app@{}", &first[..8]), "crds/a.yaml"),
        ("alias/app@HEAD", "crds/b.yaml"),
        ("parent@main", "charts/app-2.0.0/crds/b.yaml"),
        ("windows@main", r#""run.bat": [97, 13, 10]"#),
        ("far@main", "leads out of the repository"),
        ("out@main", "leads out of the repository"),
        ("up@main", "leads out of the repository"),
        ("loop@main", "makes a loop"),
        ("knot@main", "cannot follow the link"),
        ("gone@main", "does not exist"),
        ("charts/app@1.0.0", "did you mean `v1.0.0`?"),
    ] {
        let outcome = |sources: &Sources| match machine.get(sources, &format!("git+repo#{chart}")) {
            Ok(chart) => format!("{:?} {:?}", chart.info, snapshot(&chart.dir)),
            Err(error) => format!("{error:#}"),
        };
        let from_excerpt = outcome(&machine.sources_in_work_tree());
        assert!(from_excerpt.contains(expected), "{chart}: {from_excerpt}");
        assert_eq!(from_excerpt, outcome(&whole), "{chart}");
    }
}

#[test]
fn an_excerpt_has_only_what_its_path_needs() {
    let machine = Machine::new();
    machine.repository();
    let sources = machine.sources();
    let tree = sources.work_tree(&machine.path("repo")).unwrap().unwrap();
    let root = sources.checkout_part(&tree.address, "v1.0.0", "charts/app".as_ref()).unwrap();
    assert!(root.join("charts/app/crds/a.yaml").is_file() && !root.join("charts/other").exists());
}

#[test]
fn an_excerpt_refuses_the_names_that_git_does_not_check_out() {
    let machine = Machine::new();
    machine.repository();
    let app = machine.git("rev-parse HEAD:charts/other");
    for (name, tag) in [("..", "above"), (".Git", "history")] {
        let mktree = Command::new("git").arg("mktree").dir(machine.path("repo"));
        let tree = mktree.stdin(format!("040000 tree {app}\t{name}\n")).read(LIMIT).unwrap();
        machine.git(&format!("tag {tag} {}", machine.git(&format!("commit-tree -m odd {}", tree.trim()))));
        let error = machine.get(&machine.sources_in_work_tree(), &format!("git+repo#.@{tag}")).unwrap_err();
        assert!(format!("{error:#}").contains("invalid name"), "{error:#}");
    }
}

#[test]
fn inside_a_git_hook_the_users_repository_stays_as_it_is() {
    let mut machine = Machine::new();
    machine.repository();
    machine
        .variables
        .extend([("GIT_DIR", machine.path("repo/.git")), ("GIT_INDEX_FILE", machine.path("repo/.git/index"))]);
    let before = snapshot(&machine.path("repo/.git"));
    assert_eq!(machine.renders("git+repo#charts/app@v1.0.0"), ["app-1.0.0"]);
    assert_eq!(snapshot(&machine.path("repo/.git")), before);
}

#[test]
fn a_git_server_gets_the_password_from_the_address_or_the_users_helper() {
    let machine = Machine::new();
    machine.repository();
    let server = TestServer::with_password(backend(machine.dir.path().into()));
    let plain = format!("http://{}", server.address);
    let with_login = format!("http://{ENCODED_LOGIN}@{}", server.address);
    machine.write("home/.gitconfig", "[credential]\nhelper = store\n");
    machine.cannot_fetch(&format!("git+{plain}/repo#charts/app@main"), "driftsim never prompts");
    machine
        .cannot_fetch(&format!("git+http://me:open%3Awrong@{}/repo#.@main", server.address), "Authentication failed");
    machine.refuses(&format!("git+{with_login}/gone#.@main"), "there is no git repository");

    let charts = machine.sources();
    let chart = machine.get(&charts, &format!("git+{with_login}/repo#charts/app@v1.0.0")).unwrap();
    assert_eq!(chart.info.reference, format!("git+{plain}/repo#charts/app@v1.0.0"));
    let requests = server.count("/");
    machine.get(&charts, &format!("git+{with_login}/repo#charts/other@v1.0.0")).unwrap();
    assert_eq!(server.count("/"), requests, "one revision is fetched once");
    assert!(!machine.path("home/.git-credentials").exists());

    machine.write("home/.git-credentials", format!("{with_login}\n"));
    assert_eq!(machine.renders(&format!("git+{plain}/repo#charts/app@main")), ["app-2.0.0"]);
}

#[test]
fn history_is_not_fetched() {
    let machine = Machine::new();
    machine.repository();
    // Only a fetch that leaves the history alone can do without this object.
    let old = machine.git("rev-parse v1.0.0:charts/app/Chart.yaml");
    fs::remove_file(machine.path(&format!("repo/.git/objects/{}/{}", &old[..2], &old[2..]))).unwrap();
    assert_eq!(machine.renders("git+repo#charts/app@main"), ["app-2.0.0"]);
}

#[test]
fn a_placeholder_version_is_told_from_one_that_lags() {
    // The chart's version in the tags v1.0.0, v1.1.0 and v1.2.0, and on main. `-` leaves a tag out.
    for (versions, more, placeholder) in [
        ("- - 0.0.0-dev 1.3.0", "", true),
        ("- - 1.0.0 1.0.0", "", true),
        ("- 0.4.2 0.4.2 1.3.0", "", true),
        ("1.0.0 1.0.0 1.0.0 1.0.0", "", true),
        ("1.0.0 - 1.0.0 1.0.0", "", false),
        ("1.0.0 1.1.0 1.1.0 1.1.0", "", false),
        ("- 1.0.0 1.1.0 1.2.0", "", false),
        ("- - 1.1.0 1.1.0", "", false),
        ("- 0.0.0 0.0.0 0.0.0", "appVersion: 1.1.0", false),
    ] {
        let machine = Machine::new();
        machine.write("repo/README.md", "").git("init --initial-branch=main");
        for (version, tag) in versions.split(' ').zip(["v1.0.0", "v1.1.0", "v1.2.0", "other"]) {
            if version != "-" {
                machine.chart("repo/app", version, more).write("repo/README.md", tag).commit();
                machine.git(&format!("tag {tag}"));
            }
        }
        let chart = machine.get(&machine.sources(), "git+repo#app@v1.2.0").unwrap();
        assert_eq!((chart.info.tag.is_none(), chart.tag()), (placeholder, Some("v1.2.0")), "{versions}");
        let published = machine.chart("app", "1.2.0", more).get(&machine.sources(), "app").unwrap();
        assert_eq!(published.differences(&chart).is_empty(), placeholder, "{versions}");
    }
}
