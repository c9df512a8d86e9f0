//! Finds and merges the kubeconfigs, and takes one context from them.

use std::{
    fs,
    net::Ipv6Addr,
    path::{Path, PathBuf},
};

use driftsim_core::{InputError, yaml};
use kube::config::{AuthInfo, Cluster, Kubeconfig};

use super::Environment;

/// One context of a kubeconfig, with the cluster and the user that it names.
#[derive(Default)]
pub struct ChosenContext {
    pub name: String,
    pub namespace: Option<String>,
    pub cluster: Cluster,
    pub user: AuthInfo,
}

/// Takes the context `name`, or else the current one, from `file`, or else from those that kubectl would read.
pub fn choose(file: Option<&Path>, name: Option<&str>, environment: &Environment) -> Result<ChosenContext, InputError> {
    if let Some(file) = file {
        if yaml::read_text(file)?.is_empty() {
            return Err(no_kubeconfig(file));
        }
        return context_of(read(file)?, name).map_err(|error| error.in_file(file.display()));
    }
    let listed = environment.get("KUBECONFIG");
    let mut files: Vec<PathBuf> = match listed {
        Some(list) => std::env::split_paths(list).collect(),
        None => environment.home.iter().map(|home| home.join(".kube/config")).collect(),
    };
    files.retain(|file| !matches!(file.try_exists(), Ok(false)));
    let mut merged = Kubeconfig::default();
    for file in &files {
        merged = merged.merge(read(file)?).map_err(|_| no_kubeconfig(file))?;
    }
    if name.is_none() && merged.current_context.is_none() {
        if environment.get("HELM_KUBEAPISERVER").is_some() {
            return Ok(ChosenContext { name: "HELM_KUBEAPISERVER".into(), ..ChosenContext::default() });
        }
        if let Some(own) = in_cluster(environment).filter(|_| listed.is_none() && merged.contexts.is_empty()) {
            return Ok(own);
        }
    }
    match (files.as_slice(), listed) {
        ([], Some(list)) => Err(InputError::new(format!("KUBECONFIG names no file that exists: {list}"))),
        ([], None) => Err(InputError::new("there is no kubeconfig at ~/.kube/config")
            .help("name one with --kubeconfig or KUBECONFIG")),
        ([file], _) => context_of(merged, name).map_err(|error| error.in_file(file.display())),
        _ => context_of(merged, name).map_err(|error| error.in_file("KUBECONFIG")),
    }
}

/// Reads one kubeconfig, ready to be merged.
fn read(file: &Path) -> Result<Kubeconfig, InputError> {
    let text = yaml::read_text(file)?;
    // A pipe gives its text once. In a file, paths are relative to its folder.
    let parsed = if file.is_file() { Kubeconfig::read_from(file) } else { Kubeconfig::from_yaml(&text) };
    // The parser's own message would quote the lines around the mistake, and with them a credential.
    let mut kubeconfig = parsed.map_err(|_| no_kubeconfig(file))?;
    // kubectl writes an empty name for none, and that must not hide the current context of a later file.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

fn no_kubeconfig(file: &Path) -> InputError {
    InputError::new("it is no kubeconfig").help("`kubectl config view` says why").in_file(file.display())
}

fn context_of(kubeconfig: Kubeconfig, name: Option<&str>) -> Result<ChosenContext, InputError> {
    let Some(name) = name.or(kubeconfig.current_context.as_deref()) else {
        return Err(InputError::new("no context is current").help("name one with --context"));
    };
    let Some(entry) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
        return Err(InputError::unknown("context", name, kubeconfig.contexts.iter().map(|known| known.name.as_str())));
    };
    let context = entry.context.clone().unwrap_or_default();
    let cluster = kubeconfig.clusters.into_iter().find(|cluster| cluster.name == context.cluster);
    let user = kubeconfig.auth_infos.into_iter().find(|user| Some(&user.name) == context.user.as_ref());
    Ok(ChosenContext {
        name: name.into(),
        namespace: context.namespace.filter(|namespace| !namespace.is_empty()),
        cluster: cluster.and_then(|named| named.cluster).unwrap_or_default(),
        user: user.and_then(|named| named.auth_info).unwrap_or_default(),
    })
}

/// Describes the pod's own service account as a context, if this process runs in a pod that has one.
fn in_cluster(environment: &Environment) -> Option<ChosenContext> {
    let host = environment.get("KUBERNETES_SERVICE_HOST")?;
    let host = if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.into() };
    let port = environment.get("KUBERNETES_SERVICE_PORT")?;
    let account = environment.account.as_ref().filter(|account| account.join("token").is_file())?;
    let path = |name: &str| Some(account.join(name).display().to_string());
    Some(ChosenContext {
        name: "in-cluster".into(),
        namespace: fs::read_to_string(account.join("namespace")).ok().map(|name| name.trim().into()),
        cluster: Cluster {
            server: Some(format!("https://{host}:{port}")),
            certificate_authority: path("ca.crt"),
            ..Cluster::default()
        },
        user: AuthInfo { token_file: path("token"), ..AuthInfo::default() },
    })
}
