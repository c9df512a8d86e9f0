//! The environment variables that say where programs come from, and how they may run.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use driftsim_core::{InputError, chart_ref::Address};
use reqwest::Url;

use super::{Program, conda, own::UserBinary, pins, sites::SITES};

pub(super) const CONDA_MIRROR: &str = "DRIFTSIM_CONDA_MIRROR";
pub(super) const IMAGE_MIRROR: &str = "DRIFTSIM_IMAGE_MIRROR";
/// Names one server with a folder for each release site.
pub(super) const RELEASE_MIRROR: &str = "DRIFTSIM_RELEASE_MIRROR";
const EXPOSED_SERVERS: &str = "DRIFTSIM_ALLOW_EXPOSED_SERVERS";

/// Where Flux publishes its images.
const FLUX_REGISTRY: &str = "ghcr.io";
/// The programs whose version a variable chooses. The matrix chooses those of the others.
const WITHOUT_A_FLAG: [Program; 6] =
    [Program::Etcd, Program::Flux, Program::Helmfile, Program::Kind, Program::Kubectl, Program::Kustomize];

/// What the environment says about programs.
pub(super) struct ProgramSettings {
    pub cache: PathBuf,
    /// The conda channel's address. It ends with a slash, as `registry` does.
    pub channel: Url,
    /// The registry that Flux's images come from.
    pub registry: Url,
    /// The address of each release site or of its mirror, by the site's project.
    pub sites: BTreeMap<&'static str, Url>,
    /// The versions that take the place of the default ones.
    pub versions: BTreeMap<Program, String>,
    pub platform: String,
    /// The binaries that the user has named.
    pub overrides: BTreeMap<Program, UserBinary>,
    /// The value of PATH.
    pub search_path: OsString,
    /// Whether Argo CD may run where it cannot be isolated.
    pub exposed_servers: bool,
}

impl ProgramSettings {
    /// Reads the settings through `variable`, and refuses one that is not valid.
    pub(super) fn read(variable: impl Fn(&str) -> Option<OsString>) -> Result<Self, InputError> {
        // CI systems pass an unset input as an empty variable.
        let setting = |name: &str| variable(name).filter(|value| !value.is_empty());
        let text = |name| setting(name).map(|value| value.to_string_lossy().into_owned());
        let cache = setting("DRIFTSIM_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("driftsim")));
        let cache = cache
            .and_then(|cache| std::path::absolute(cache).ok())
            .ok_or_else(|| InputError::new("this user has no cache folder").help("set DRIFTSIM_CACHE to a folder"))?;
        let search_path = setting("PATH").unwrap_or_default();
        let mut overrides = BTreeMap::new();
        for program in Program::ALL {
            if let Some(value) = setting(&program.setting()) {
                overrides.insert(program, UserBinary::from_setting(program, &value, &search_path)?);
            }
        }
        let channel = text(CONDA_MIRROR).map_or_else(|| Ok(conda::default_channel()), |text| channel(&text))?;
        let registry = registry(text(IMAGE_MIRROR).as_deref().unwrap_or(FLUX_REGISTRY))?;
        let mut sites = BTreeMap::new();
        for site in &SITES {
            let own = setting(&site.setting()).map(|address| (site.setting(), address.to_string_lossy().into()));
            let shared = || {
                Some((
                    RELEASE_MIRROR.into(),
                    format!("{}/{}", text(RELEASE_MIRROR)?.trim_end_matches('/'), site.project),
                ))
            };
            let (name, address) = own.or_else(shared).unwrap_or((site.setting(), site.address.into()));
            let refusal = || InputError::new(format!("{name} is not an http or https address"));
            sites.insert(site.project, folder_url(&address).ok_or_else(refusal)?);
        }
        let version_of = |program: Program| {
            Some((program, setting(&format!("{}_VERSION", program.setting()))?.to_string_lossy().into()))
        };
        let versions = WITHOUT_A_FLAG.into_iter().filter_map(version_of).collect();
        let exposed_servers = match text(EXPOSED_SERVERS).as_deref() {
            Some("1" | "true") => true,
            Some("0" | "false") | None => false,
            Some(other) => {
                return Err(InputError::new(format!("{EXPOSED_SERVERS} is `{other}`")).help("set it to 1, or unset it"));
            }
        };
        Ok(Self {
            cache,
            channel,
            registry,
            sites,
            versions,
            platform: pins::platform(),
            overrides,
            search_path,
            exposed_servers,
        })
    }
}

fn channel(text: &str) -> Result<Url, InputError> {
    folder_url(text).ok_or_else(|| {
        InputError::new(format!("{CONDA_MIRROR} is not an http or https address"))
            .help("give the address of your copy of conda-forge: the folder that holds linux-64/")
    })
}

/// Parses a registry's address. Without a scheme it is HTTPS, except on this machine.
fn registry(text: &str) -> Result<Url, InputError> {
    let plain = format!("http://{text}");
    let url = match Address::parse(&plain) {
        _ if text.contains("://") => folder_url(text),
        Ok(address) if address.is_on_this_machine() => folder_url(&plain),
        _ => folder_url(&format!("https://{text}")),
    };
    url.filter(|url| url.username().is_empty() && url.password().is_none()).ok_or_else(|| {
        InputError::new(format!("{IMAGE_MIRROR} is not a registry's address"))
            .help("write HOST[:PORT][/PREFIX], without a login: images are pulled anonymously")
    })
}

fn folder_url(text: &str) -> Option<Url> {
    let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none())
}
