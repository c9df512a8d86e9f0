//! The HTML page as a browser lays it out.

use std::process::Command;

use serde_json::{Value, json};

use super::without_programs;
use crate::support::{Execution, Project, config_map};

const HOSTILE: &str = "<script>document.title = 'forged'</script><img src=x> ]]> `a|b`";

/// A claim that is a hook, so Helm deletes it and creates it again.
const CLAIM: &str = "apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}, labels: {version: '{{ .Chart.Version }}'}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

/// The page allows no script, so a page around it does the measuring.
const PROBE: &str = r#"<iframe src="report.html" width="1280" height="900" onload="
  const page = contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const colour = verdict => getComputedStyle(all('.badge.' + verdict)[0]).backgroundColor.match(/\d+/g).map(Number);
  const lane = all('.lane.faulty')[0], [first, second] = [...lane.querySelectorAll('.life')].map(box);
  document.body.textContent = JSON.stringify({
    title: page.title,
    foreign: all('script, img, link, [src]').length + contentWindow.performance.getEntriesByType('resource').length,
    description: all('.description')[0].innerText === DESCRIPTION,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    brokenLinks: all('a').filter(link => !page.querySelector(link.getAttribute('href'))).length,
    inconclusiveIsGreen: colour('inconclusive')[1] >= colour('inconclusive')[0],
    lane: lane.querySelector('.label').firstChild.data,
    note: lane.querySelector('.note').textContent,
    gapIsVisible: second.left - first.right >= 12 && first.width >= 12 && second.width >= 12,
    labelsFit: all('.label').every(label => box(label).left >= box(label.closest('svg')).left),
    fields: all('.diff tbody td:first-child').map(cell => cell.innerText).slice(0, 2),
    ending: all('h2').slice(-2).map(heading => heading.innerText),
  });
"></iframe>"#;

#[test]
#[ignore = "needs chromium on PATH, or another such browser named in CHROMIUM"]
fn chromium_shows_a_recreate_as_a_broken_bar_and_a_users_markup_as_text() {
    let project = Project::new();
    let templates = [CLAIM, &config_map(&"long".repeat(20), "{a: b}")];
    project.chart("one", "1.0.0", &templates).chart("two", "2.0.0", &templates);
    let scenario =
        format!("version: 1\ndescription: \"{HOSTILE}\"\nreleases: {{app: }}\nsteps: [install: one, upgrade: two]\n");
    project.run(&scenario, "--out all/real").exits(1);
    without_programs(&project, "upgrade one two --out all/lacking").exits(3);
    project.driftsim("merge all --out page").exits(1);
    project.write(
        "page/probe.html",
        format!("<script>const DESCRIPTION = {}</script>{PROBE}", json!(HOSTILE).to_string().replace('<', "\\u003c")),
    );

    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .arg(format!("--user-data-dir={}", project.path().join("browser").display()))
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(format!("file://{}", project.path().join("page/probe.html").display()));
    if rustix::process::geteuid().is_root() {
        browser.arg("--no-sandbox");
    }
    let dom = Execution::of(&mut browser).exits(0).stdout;
    let measured = dom.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).unwrap().0;
    assert_eq!(
        serde_json::from_str::<Value>(measured).expect(&dom),
        json!({
            "title": "driftsim: fail", "foreign": 0, "description": true, "overflows": false, "brokenLinks": 0,
            "inconclusiveIsGreen": false, "lane": "PersistentVolumeClaim/data", "note": "recreated", "gapIsVisible": true,
            "labelsFit": true, "fields": ["metadata.uid", "metadata.labels.version"], "ending": ["Simulated", "Not checked"],
        })
    );
}
