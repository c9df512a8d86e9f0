//! Reads each form of a chart reference: local, OCI, HTTP, git and a running release.

use std::path::{Component, Path, PathBuf};

use super::{Address, ChartRef};
use crate::InputError;

const OCI: &str = "oci://HOST/PATH/CHART@VERSION";
const HTTP: &str = "https://HOST/REPO#CHART@VERSION";
const GIT: &str = "git+URL#PATH@REF";

impl ChartRef {
    /// Reads a reference. Relative paths start from `dir`; `@VERSION` alone is another version of `previous`.
    pub fn parse(text: &str, dir: &Path, previous: Option<&ChartRef>) -> Result<Self, InputError> {
        if let Some(version) = text.strip_prefix('@').filter(|_| !dir.join(text).exists()) {
            let error = InputError::new(format!("`{text}` needs a chart before it to be another version of"));
            return previous.ok_or_else(|| error.help("name the whole chart"))?.at(version);
        }
        if let Some(rest) = text.strip_prefix("git+").filter(|_| !dir.join(text).exists()) {
            return git(rest, dir);
        }
        if let Some(name) = text.strip_prefix("release:").filter(|_| !dir.join(text).exists()) {
            return Ok(Self::Release { name: name.into(), digest: String::new() });
        }
        match text.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
            None => local(text, dir),
            Some("oci") => oci(text),
            Some("http" | "https") => http(text),
            Some(_) => {
                Err(InputError::new("a chart's address starts with oci://, https://, http:// or git+").help(forms()))
            }
        }
    }

    /// Reads a reference that may lack its `@VERSION`, and says whether it has one. If not, give it one with [`Self::at`].
    pub fn parse_open(text: &str, dir: &Path) -> Result<(Self, bool), InputError> {
        let tail = text.rsplit(if text.contains('#') { '#' } else { '/' }).next().unwrap_or_default();
        match Self::parse(text, dir, None) {
            Err(_) if !tail.contains('@') && (text.contains("://") || text.starts_with("git+")) => {
                Ok((Self::parse(&format!("{text}@HEAD"), dir, None)?, false))
            }
            parsed => {
                let chart = parsed?;
                let has_version = chart.version().is_some();
                Ok((chart, has_version))
            }
        }
    }

    /// Reads what may follow `git+`: the address of a git repository, or a folder that starts from `dir`.
    pub fn repository(text: &str, dir: &Path) -> Result<Address, InputError> {
        git_address(text, dir)
    }

    /// Returns a reference to this chart at another version or revision.
    pub fn at(&self, wanted: &str) -> Result<Self, InputError> {
        let mut other = self.clone();
        match &mut other {
            Self::Local(path) => {
                let message = format!("`@{wanted}` cannot follow {}, which has only one version", path.display());
                return Err(
                    InputError::new(message).help(format!("give another path, or take the first chart from {GIT}"))
                );
            }
            Self::Release { name, .. } => {
                let message =
                    format!("`@{wanted}` cannot follow release:{name}, since Helm does not note a chart's address");
                return Err(InputError::new(message).help(forms()));
            }
            Self::Oci { version, .. } | Self::Http { version, .. } => *version = checked_version(wanted)?,
            Self::Git { revision, .. } => *revision = checked_revision(wanted)?,
        }
        Ok(other)
    }
}

/// The help text that lists all forms.
fn forms() -> String {
    format!("a chart is a folder, a .tgz, {OCI}, {HTTP} or {GIT}")
}

/// The error for a reference that lacks `part` of its `form`.
fn lacks(part: &str, form: &str) -> InputError {
    InputError::new(format!("the chart reference names no {part}")).help(format!("write {form}"))
}

/// Reads the path of a chart's folder or archive, which must exist. A relative path starts from `dir`.
fn local(text: &str, dir: &Path) -> Result<ChartRef, InputError> {
    if text.trim().is_empty() {
        return Err(InputError::new("the chart is empty text").help(forms()));
    }
    let path: PathBuf = dir.join(text).components().filter(|part| *part != Component::CurDir).collect();
    let path = if path.as_os_str().is_empty() { ".".into() } else { path };
    let refuse = |fault: &str, help: String| Err(InputError::new(format!("{} {fault}", path.display())).help(help));
    match path.metadata() {
        Err(_) if text.rsplit_once('@').is_some_and(|(before, _)| before.contains(':')) => {
            Err(InputError::new("the chart is no path here, and no address with a scheme").help(forms()))
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => refuse("does not exist", forms()),
        Err(error) => refuse(&format!("cannot be read: {error}"), forms()),
        Ok(found) if found.is_dir() && !path.join("Chart.yaml").is_file() => {
            let help = chart_below(&path, 2).map(|chart| format!("did you mean {}?", chart.display()));
            refuse("holds no Chart.yaml", help.unwrap_or_else(forms))
        }
        Ok(_) if path.ends_with("Chart.yaml") => refuse("is only a part of a chart", "name its folder".into()),
        Ok(found) if !found.is_dir() && !found.is_file() => refuse("is neither a folder nor a file", forms()),
        Ok(_) => Ok(ChartRef::Local(path)),
    }
}

/// The first chart at most `depth` folders below `dir`, to suggest in an error.
fn chart_below(dir: &Path, depth: usize) -> Option<PathBuf> {
    let depth = depth.checked_sub(1)?;
    let inside = dir.read_dir().ok()?.flatten().take(100).map(|entry| entry.path());
    inside
        .filter_map(|path| if path.join("Chart.yaml").is_file() { Some(path) } else { chart_below(&path, depth) })
        .min()
}

/// Reads `oci://HOST/PATH/CHART@VERSION`.
fn oci(text: &str) -> Result<ChartRef, InputError> {
    let (address, version) =
        text.rsplit_once('@').filter(|(_, version)| !version.contains('/')).ok_or_else(|| lacks("@VERSION", OCI))?;
    let chart = Address::parse(address)?;
    if !chart.has_path() {
        return Err(lacks("chart", OCI));
    }
    Ok(ChartRef::Oci { chart, version: checked_version(version)? })
}

/// Reads `https://HOST/REPO#CHART@VERSION`.
fn http(text: &str) -> Result<ChartRef, InputError> {
    let (address, fragment) = text.rsplit_once('#').ok_or_else(|| lacks("#CHART", HTTP))?;
    let repository = Address::parse(address)?;
    let (chart, version) = fragment.split_once('@').ok_or_else(|| lacks("@VERSION", HTTP))?;
    if chart.is_empty() || chart.contains(|c: char| c == '/' || c.is_whitespace() || c.is_control()) {
        return Err(lacks("valid CHART", HTTP));
    }
    Ok(ChartRef::Http { repository, chart: chart.into(), version: checked_version(version)? })
}

/// Reads `URL#PATH@REF`, which is what follows `git+`.
fn git(text: &str, dir: &Path) -> Result<ChartRef, InputError> {
    let (address, fragment) =
        text.rsplit_once('#').ok_or_else(|| lacks("#PATH", &format!("{GIT}, with `.` for the repository's root")))?;
    let repository = git_address(address, dir)?;
    // Both the path and the revision can hold an `@`: `packages/@scope/chart@chart@1.0.0`.
    let mut marks = fragment.match_indices('@').map(|(index, _)| index);
    let mark = marks.find(|index| !fragment[..*index].ends_with('/')).or_else(|| fragment.rfind('@'));
    let (path, revision) = fragment.split_at(mark.ok_or_else(|| lacks("@REF", GIT))?);
    let parts: Vec<&str> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    if parts.contains(&"..") {
        return Err(
            InputError::new("the path in a git reference cannot hold `..`").help("start it at the repository's root")
        );
    }
    let path = if parts.is_empty() { ".".into() } else { parts.join("/") };
    Ok(ChartRef::Git { repository, path, revision: checked_revision(&revision[1..])? })
}

/// Reads a git repository's address: a URL, `USER@HOST:PATH`, or a folder that starts from `dir`.
fn git_address(text: &str, dir: &Path) -> Result<Address, InputError> {
    let unknown = || {
        InputError::new("git+ is followed by no repository that driftsim can fetch")
            .help("give an https, http, ssh, git or file address, USER@HOST:PATH, or a folder")
    };
    if let Some(path) = text.strip_prefix("file://").filter(|path| path.starts_with('/')) {
        return Ok(Address::file(path.into()));
    }
    let path = text.strip_prefix("file://").unwrap_or(text);
    if path.contains("://") {
        let address = Address::parse(path)?;
        let plain_user = address.login().is_none_or(|(user, _)| address.scheme() != "ssh" || !user.starts_with('-'));
        let known = plain_user && ["https", "http", "ssh", "git"].contains(&address.scheme());
        return known.then_some(address).ok_or_else(unknown);
    }
    match dir.join(path).canonicalize() {
        Ok(folder) if !path.is_empty() => Ok(Address::file(folder.to_string_lossy().replace('%', "%25"))),
        _ => Address::scp(path).ok_or_else(unknown),
    }
}

/// Accepts a chart's version, range or digest, and refuses anything that Helm could take for an option.
fn checked_version(version: &str) -> Result<String, InputError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || ".-+_:^~*<>=!|, ".contains(c);
    if version.trim().is_empty() || version.starts_with('-') || !version.chars().all(allowed) {
        return Err(InputError::new("what follows `@` is no chart version").help("write one such as @1.2.3"));
    }
    Ok(version.into())
}

/// Accepts a revision that follows git's rules for a ref's name, which also keep out options and refspecs.
fn checked_revision(revision: &str) -> Result<String, InputError> {
    let forbidden = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
    if revision.is_empty()
        || revision.starts_with(['-', '+'])
        || revision.contains(forbidden)
        || revision.contains("..")
    {
        return Err(
            InputError::new("what follows `@` is no git tag, branch or commit").help("write one such as @v1.2.3")
        );
    }
    Ok(revision.into())
}
