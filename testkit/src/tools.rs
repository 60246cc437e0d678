//! Finds the programs that tests run: on PATH, or else from conda-forge.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names a minor version of Kubernetes, such as 1.29, to install and use instead of what is on PATH.
const VERSION_VARIABLE: &str = "UNWIND_TEST_KUBERNETES";
const DEFAULT_KUBERNETES: &str = "1.34";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm3,
    Helm4,
    Tofu,
    Age,
    Rclone,
    Scheduler,
    Kubelet,
    KubeProxy,
    Kubeadm,
    CoreDns,
    Runc,
    /// One of the CNI plugins. The others are in its folder.
    CniPlugin,
}

pub(crate) fn kubernetes_version() -> String {
    env::var(VERSION_VARIABLE).unwrap_or(DEFAULT_KUBERNETES.into())
}

impl Tool {
    /// The path of the program. It is installed first if that is necessary.
    pub fn path(self) -> PathBuf {
        match on_path(self.program()) {
            Some(found) if self.is_right_version(&found) => found,
            _ => self.install(),
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm3 | Self::Helm4 => "helm",
            Self::Tofu => "tofu",
            Self::Age => "age",
            Self::Rclone => "rclone",
            Self::Scheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::Kubeadm => "kubeadm",
            Self::CoreDns => "coredns",
            Self::Runc => "runc",
            Self::CniPlugin => "host-local",
        }
    }

    fn conda_package(self) -> String {
        match self {
            Self::Etcd => "etcd".into(),
            Self::ApiServer
            | Self::ControllerManager
            | Self::Scheduler
            | Self::Kubelet
            | Self::KubeProxy
            | Self::Kubeadm => format!("kubernetes-server={}", kubernetes_version()),
            Self::Kubectl => format!("kubernetes-client={DEFAULT_KUBERNETES}"),
            Self::Helm3 => "kubernetes-helm=3".into(),
            Self::Helm4 => "kubernetes-helm=4".into(),
            Self::Tofu => "opentofu".into(),
            Self::Age => "age".into(),
            Self::Rclone => "rclone".into(),
            Self::CoreDns => "coredns".into(),
            Self::Runc => "runc".into(),
            Self::CniPlugin => "cni-plugins".into(),
        }
    }

    fn is_right_version(self, found: &Path) -> bool {
        match self {
            Self::Helm3 => helm_version(found).starts_with("v3"),
            Self::Helm4 => helm_version(found).starts_with("v4"),
            Self::ApiServer | Self::ControllerManager => env::var_os(VERSION_VARIABLE).is_none(),
            _ => true,
        }
    }

    /// The path of conda-forge's build, whatever is on PATH. That may be a wrapper, which would not run in an image.
    pub fn install(self) -> PathBuf {
        let cache = cache_folder();
        let _lock = lock_cache("lock");

        let package = self.conda_package();
        let prefix = cache.join(package.replace('=', "-"));
        let folder = if self == Self::CniPlugin { "lib/cni" } else { "bin" };
        let program = prefix.join(folder).join(self.program());
        // It is written last, so that an installation that was cut off is not used.
        let completion_marker = prefix.join("complete");
        if program.exists() && completion_marker.exists() {
            return program;
        }

        eprintln!("installing {package} into {}", prefix.display());
        install_from_conda_forge(&package, &prefix);
        fs::write(completion_marker, "").expect("the cache folder can be written");
        program
    }
}

/// Tests in several threads and processes install at once. The lock is held until the file is dropped.
pub(crate) fn lock_cache(name: &str) -> File {
    let cache = cache_folder();
    fs::create_dir_all(&cache).expect("the cache folder can be made");
    let lock = File::create(cache.join(name)).expect("the lock file can be made");
    lock.lock().expect("the lock can be taken");
    lock
}

fn install_from_conda_forge(package: &str, prefix: &Path) {
    let Some(manager) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) else {
        panic!("the tests need {package}: put its programs on PATH, or install micromamba, mamba or conda");
    };
    // An earlier attempt may have left half an environment.
    let _ = fs::remove_dir_all(prefix);

    let status = Command::new(&manager)
        .args(["create", "-q", "-y", "--override-channels", "-c", "conda-forge", package, "-p"])
        .arg(prefix)
        .stdout(std::io::stderr())
        .status();
    assert!(status.is_ok_and(|status| status.success()), "{} cannot install {package}", manager.display());
}

fn on_path(program: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// It is empty if the program does not run.
fn helm_version(helm: &Path) -> String {
    match Command::new(helm).args(["version", "--short"]).output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
        Err(_) => String::new(),
    }
}

pub(crate) fn cache_folder() -> PathBuf {
    let base = if let Some(cache) = env::var_os("XDG_CACHE_HOME") {
        PathBuf::from(cache)
    } else if let Some(home) = env::home_dir() {
        home.join(".cache")
    } else {
        env::temp_dir()
    };
    base.join("unwind-testkit")
}
