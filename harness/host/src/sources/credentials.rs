//! Reads the logins that the user's Helm already has. Helm itself only ever gets copies.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{InputError, chart_ref::Address, yaml};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::user::UserEnvironment;
use crate::oci::Login;

/// An entry of repositories.yaml.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HelmRepositoryEntry {
    pub name: String,
    url: String,
    username: Option<String>,
    password: Option<String>,
    cert_file: Option<String>,
    key_file: Option<String>,
    ca_file: Option<String>,
    #[serde(rename = "insecure_skip_tls_verify")]
    insecure: bool,
    #[serde(rename = "pass_credentials_all")]
    pass_credentials: bool,
}

/// The content of Helm's repositories.yaml.
#[derive(Deserialize)]
struct HelmRepositoryList {
    repositories: Option<Vec<HelmRepositoryEntry>>,
}

/// How to reach `address`: the user's entry for it, if any. A login in the address wins.
pub(super) fn repository(user: &UserEnvironment, address: &Address) -> Result<HelmRepositoryEntry> {
    let same = |entry: &HelmRepositoryEntry| {
        Address::parse(&entry.url).is_ok_and(|url| url.to_string() == address.to_string())
    };
    let known =
        repositories(user)?.into_iter().filter(same).max_by_key(|entry| entry.username.as_ref().map(String::len));
    let mut entry = known.unwrap_or_default();
    let listed = Address::parse(&entry.url).ok();
    if let Some((username, password)) = login(address).or_else(|| login(listed.as_ref()?)) {
        entry.username = Some(username);
        entry.password = Some(password);
    }
    entry.url = address.expose_query();
    Ok(entry)
}

/// The address behind a dependency's `@name`.
pub(super) fn named(user: &UserEnvironment, name: &str) -> Result<Address> {
    let entry = repositories(user)?.into_iter().find(|entry| entry.name == name).ok_or_else(|| {
        InputError::new(format!("your Helm knows no repository named `{name}`")).help("add it with `helm repo add`")
    })?;
    Ok(Address::parse(&entry.url)?)
}

/// Helm's registry configuration for `address`. Helm falls back on Docker's by itself, and only reads that.
pub(super) fn registry_config(user: &UserEnvironment, address: &Address) -> Result<Vec<u8>> {
    if let Some((username, password)) = login(address) {
        let auth = BASE64_STANDARD.encode(format!("{username}:{password}"));
        return Ok(json!({"auths": {address.host(): {"auth": auth}}}).to_string().into_bytes());
    }
    match helm_file(user, "HELM_REGISTRY_CONFIG", "registry/config.json") {
        Some(path) => fs::read(&path).with_context(|| format!("cannot read {}", path.display())),
        None => Ok("{}".into()),
    }
}

/// The login for a registry, from where Helm would take it.
pub(super) fn registry_login(user: &UserEnvironment, address: &Address) -> Result<Login> {
    let docker = user.path("DOCKER_CONFIG").or_else(|| Some(user.path("HOME")?.join(".docker")));
    let docker = docker.and_then(|folder| fs::read(folder.join("config.json")).ok());
    let servers = match address.host() {
        "docker.io" | "registry-1.docker.io" => vec![address.host(), "https://index.docker.io/v1/"],
        host => vec![host],
    };
    let configs = [Some(registry_config(user, address)?), docker];
    let mut configs = configs.iter().flatten().filter_map(|bytes| serde_json::from_slice::<Value>(bytes).ok());
    let find = |config: Value| {
        servers.iter().find_map(|server| helper_login(user, &config, server).or_else(|| stored_login(&config, server)))
    };
    Ok(configs.find_map(find).unwrap_or(Login::Anonymous))
}

/// The login for `server` in a Docker configuration's `auths`. Old versions of Docker wrote a server's key as a whole
/// address.
fn stored_login(config: &Value, server: &str) -> Option<Login> {
    let auths = config["auths"].as_object()?;
    let is_server = |key: &str| key.split_once("://").map_or(key, |(_, rest)| rest).split('/').next() == Some(server);
    let entry = auths.get(server).or_else(|| Some(auths.iter().find(|(key, _)| is_server(key))?.1))?;
    let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    let encoded = || {
        let pair = String::from_utf8(BASE64_STANDARD.decode(field("auth")?).ok()?).ok()?;
        pair.split_once(':').map(|(name, password)| Login::Password(name.into(), password.into()))
    };
    (field("registrytoken").map(Login::AccessToken))
        .or_else(|| field("identitytoken").map(Login::IdentityToken))
        .or_else(encoded)
        .or_else(|| Some(Login::Password(field("username")?, field("password")?)))
}

/// The login for `server` from the credential helper that a Docker configuration names.
fn helper_login(user: &UserEnvironment, config: &Value, server: &str) -> Option<Login> {
    let helper = config["credHelpers"][server].as_str().or(config["credsStore"].as_str())?;
    let ask = user.command(format!("docker-credential-{helper}"), |_| true).arg("get").stdin(server);
    let answer: Value = serde_json::from_str(&ask.read(Duration::from_secs(60)).ok()?).ok()?;
    let secret = answer["Secret"].as_str().filter(|secret| !secret.is_empty())?.into();
    Some(match answer["Username"].as_str()? {
        "<token>" => Login::IdentityToken(secret),
        name => Login::Password(name.into(), secret),
    })
}

/// The user name and password in an address, decoded.
fn login(address: &Address) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    address.login().map(|(username, password)| (decode(username), decode(password)))
}

fn repositories(user: &UserEnvironment) -> Result<Vec<HelmRepositoryEntry>> {
    let Some(path) = helm_file(user, "HELM_REPOSITORY_CONFIG", "repositories.yaml") else { return Ok(Vec::new()) };
    // The parser's message could quote a password.
    let file: Option<HelmRepositoryList> = yaml::parse("", &yaml::read_text(&path)?)
        .map_err(|_| anyhow!("{} is not a valid list of Helm repositories; see `helm repo list`", path.display()))?;
    Ok(file.and_then(|file| file.repositories).unwrap_or_default())
}

/// The path of one of Helm's configuration files, looked for where Helm looks. `variable` names it directly.
fn helm_file(user: &UserEnvironment, variable: &str, name: &str) -> Option<PathBuf> {
    let default = if cfg!(target_os = "macos") { "Library/Preferences/helm" } else { ".config/helm" };
    let home = (user.path("HELM_CONFIG_HOME").or_else(|| Some(user.path("XDG_CONFIG_HOME")?.join("helm"))))
        .or_else(|| Some(user.path("HOME")?.join(default)));
    user.path(variable).or_else(|| Some(home?.join(name))).filter(|path| path.is_file())
}
