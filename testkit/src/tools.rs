//! Finds the programs that tests run: on PATH, else from conda-forge, else as official releases with checked digests.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

/// Names a minor version of Kubernetes, such as 1.29, to install and use instead of what is on PATH.
const VERSION_VARIABLE: &str = "UNWIND_TEST_KUBERNETES";
const KUBERNETES: &str = "1.34";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm3,
    Helm4,
    Tofu,
}

struct Download {
    url: String,
    digests: String,
    /// The program's path in a tar archive, if the download is one.
    member: Option<String>,
}

pub(crate) fn kubernetes() -> String {
    std::env::var(VERSION_VARIABLE).unwrap_or(KUBERNETES.into())
}

impl Tool {
    fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm3 | Self::Helm4 => "helm",
            Self::Tofu => "tofu",
        }
    }

    fn package(self) -> String {
        match self {
            Self::Etcd => "etcd".into(),
            Self::ApiServer | Self::ControllerManager => format!("kubernetes-server={}", kubernetes()),
            Self::Kubectl => format!("kubernetes-client={KUBERNETES}"),
            Self::Helm3 => "kubernetes-helm=3".into(),
            Self::Helm4 => "kubernetes-helm=4".into(),
            Self::Tofu => "opentofu".into(),
        }
    }

    fn download(self) -> Download {
        let os = std::env::consts::OS.replace("macos", "darwin");
        let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        let archive = |url: String, digests: String, member: String| Download { url, digests, member: Some(member) };
        match self {
            Self::Etcd => {
                let (base, name) =
                    ("https://github.com/etcd-io/etcd/releases/download/v3.6.4", format!("etcd-v3.6.4-{os}-{arch}"));
                archive(format!("{base}/{name}.tar.gz"), format!("{base}/SHA256SUMS"), format!("{name}/etcd"))
            }
            Self::Helm3 | Self::Helm4 => {
                let url = format!(
                    "https://get.helm.sh/helm-v{}-{os}-{arch}.tar.gz",
                    if self == Self::Helm3 { "3.19.0" } else { "4.0.0" }
                );
                archive(url.clone(), format!("{url}.sha256sum"), format!("{os}-{arch}/helm"))
            }
            Self::Tofu => {
                let base = "https://github.com/opentofu/opentofu/releases/download/v1.10.6/tofu_1.10.6";
                archive(format!("{base}_{os}_{arch}.tar.gz"), format!("{base}_SHA256SUMS"), "tofu".into())
            }
            _ => {
                let url = format!("https://dl.k8s.io/release/v{}.1/bin/{os}/{arch}/{}", kubernetes(), self.program());
                Download { digests: format!("{url}.sha256"), url, member: None }
            }
        }
    }

    fn fits(self, found: &Path) -> bool {
        let has_major = |major: &str| {
            Command::new(found)
                .args(["version", "--short"])
                .output()
                .is_ok_and(|out| out.stdout.starts_with(major.as_bytes()))
        };
        match self {
            Self::Helm3 => has_major("v3"),
            Self::Helm4 => has_major("v4"),
            Self::ApiServer | Self::ControllerManager => std::env::var_os(VERSION_VARIABLE).is_none(),
            _ => true,
        }
    }

    pub fn path(self) -> PathBuf {
        if let Some(found) = on_path(self.program()).filter(|found| self.fits(found)) {
            return found;
        }
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let root = cache.unwrap_or_else(std::env::temp_dir).join("unwind-testkit");
        fs::create_dir_all(&root).expect("the cache folder can be made");
        // Tests in several threads and processes ask at once.
        let lock = File::create(root.join("lock")).expect("the lock file can be made");
        lock.lock().expect("the lock can be taken");
        let prefix = root.join(self.package().replace('=', "-"));
        let (program, complete) = (prefix.join("bin").join(self.program()), prefix.join("complete"));
        if !program.exists() || !complete.exists() {
            eprintln!("installing {} into {}", self.package(), prefix.display());
            if !from_conda(&self.package(), &prefix) {
                fetch(&self.download(), &program)
                    .unwrap_or_else(|why| panic!("cannot install {}: {why}", self.program()));
            }
            fs::write(complete, "").expect("the cache folder can be written");
        }
        program
    }
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn from_conda(package: &str, prefix: &Path) -> bool {
    let succeeds =
        |command: &mut Command| command.stdout(std::io::stderr()).status().is_ok_and(|status| status.success());
    let create = |manager: PathBuf| {
        _ = fs::remove_dir_all(prefix);
        succeeds(
            Command::new(manager)
                .args(["create", "-q", "-y", "--override-channels", "-c", "conda-forge", package, "-p"])
                .arg(prefix),
        )
    };
    let pixi = |pixi: PathBuf| {
        succeeds(Command::new(pixi).args(["global", "install", "-c", "conda-forge", package]).env("PIXI_HOME", prefix))
    };
    ["micromamba", "mamba", "conda"].into_iter().filter_map(on_path).any(create) || on_path("pixi").is_some_and(pixi)
}

fn fetch(download: &Download, program: &Path) -> Result<(), Box<dyn std::error::Error>> {
    crate::api::install_crypto();
    let get = |url: &str| ureq::get(url).call()?.body_mut().with_config().limit(1 << 30).read_to_vec();
    let (bytes, digests) = (get(&download.url)?, String::from_utf8(get(&download.digests)?)?);
    let digest: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    let name = download.url.rsplit('/').next().unwrap_or_default();
    if !digests.lines().any(|line| line.trim() == digest || (line.starts_with(&digest) && line.ends_with(name))) {
        return Err(format!("{name} does not have its published digest").into());
    }
    fs::create_dir_all(program.parent().ok_or("no folder")?)?;
    fs::write(program, bytes)?;
    if let Some(member) = &download.member {
        let extracted = Command::new("tar").arg("-xzOf").arg(program).arg(member).output()?;
        fs::write(program, Some(extracted.stdout).filter(|_| extracted.status.success()).ok_or("tar failed")?)?;
    }
    Ok(fs::set_permissions(program, fs::Permissions::from_mode(0o755))?)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn a_download_is_kept_only_with_its_published_digest() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut request = [0; 1024];
                let length = stream.read(&mut request).unwrap();
                let body = match String::from_utf8_lossy(&request[..length]).split(' ').nth(1).unwrap() {
                    "/sums" => "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  good\n",
                    "/good" => "abc",
                    _ => "tampered",
                };
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
                    .unwrap();
            }
        });
        let folder = tempfile::tempdir().unwrap();
        for (name, is_kept) in [("good", true), ("bad", false)] {
            let download = Download { url: format!("{base}/{name}"), digests: format!("{base}/sums"), member: None };
            assert_eq!(fetch(&download, &folder.path().join(name)).is_ok(), is_kept);
            assert_eq!(folder.path().join(name).exists(), is_kept);
        }
    }
}
