//! Downloads a program's official release, and checks it against its published digest.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use sha2::{Digest, Sha256};

use super::{Result, Tool, kubernetes_version};
use crate::api::{MAX_BODY_BYTES, install_crypto};

pub(super) struct Download {
    url: String,
    digests_url: String,
    /// The program's path in the download, if that is a tar archive.
    path_in_archive: Option<String>,
}

impl Download {
    pub fn of(tool: Tool) -> Result<Self> {
        let os = std::env::consts::OS.replace("macos", "darwin");
        let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");

        Ok(match tool {
            Tool::Age => return Err("its releases have no digests to check, so put it on PATH".into()),
            Tool::Etcd => {
                let base = "https://github.com/etcd-io/etcd/releases/download/v3.6.4";
                let name = format!("etcd-v3.6.4-{os}-{arch}");
                Self {
                    url: format!("{base}/{name}.tar.gz"),
                    digests_url: format!("{base}/SHA256SUMS"),
                    path_in_archive: Some(format!("{name}/etcd")),
                }
            }
            Tool::Helm3 | Tool::Helm4 => {
                let version = if tool == Tool::Helm3 { "3.19.0" } else { "4.0.0" };
                let url = format!("https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz");
                Self {
                    digests_url: format!("{url}.sha256sum"),
                    url,
                    path_in_archive: Some(format!("{os}-{arch}/helm")),
                }
            }
            Tool::Tofu => {
                let base = "https://github.com/opentofu/opentofu/releases/download/v1.10.6/tofu_1.10.6";
                Self {
                    url: format!("{base}_{os}_{arch}.tar.gz"),
                    digests_url: format!("{base}_SHA256SUMS"),
                    path_in_archive: Some("tofu".into()),
                }
            }
            Tool::ApiServer | Tool::ControllerManager | Tool::Kubectl => {
                let version = kubernetes_version();
                let url = format!("https://dl.k8s.io/release/v{version}.1/bin/{os}/{arch}/{}", tool.program());
                Self { digests_url: format!("{url}.sha256"), url, path_in_archive: None }
            }
        })
    }

    pub fn save_as(&self, program: &Path) -> Result<()> {
        let bytes = get(&self.url)?;
        self.verify(&bytes)?;

        fs::create_dir_all(program.parent().ok_or("the program has no folder")?)?;
        fs::write(program, bytes)?;
        if let Some(path) = &self.path_in_archive {
            let extracted = Command::new("tar").arg("-xzOf").arg(program).arg(path).output()?;
            if !extracted.status.success() {
                return Err(format!("tar cannot extract {path}").into());
            }
            fs::write(program, extracted.stdout)?;
        }

        fs::set_permissions(program, fs::Permissions::from_mode(0o755))?;
        Ok(())
    }

    /// A file of digests has either one digest alone, or lines with a digest and a file name.
    fn verify(&self, bytes: &[u8]) -> Result<()> {
        let digest: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        let file_name = self.url.rsplit('/').next().unwrap_or_default();

        for line in String::from_utf8(get(&self.digests_url)?)?.lines() {
            if line.trim() == digest || (line.starts_with(&digest) && line.ends_with(file_name)) {
                return Ok(());
            }
        }
        Err(format!("{file_name} does not have its published digest").into())
    }
}

fn get(url: &str) -> Result<Vec<u8>> {
    install_crypto();
    let mut response = ureq::get(url).call()?;
    Ok(response.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec()?)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::Download;

    /// The published digest is that of the text "abc".
    const DIGESTS: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  program\n";

    fn serve(program: &'static str) -> Download {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());

        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();

                let body = if head[0].contains("/digests") { DIGESTS } else { program };
                let length = body.len();
                write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}")
                    .unwrap();
            }
        });
        Download { url: format!("{base}/program"), digests_url: format!("{base}/digests"), path_in_archive: None }
    }

    #[test]
    fn a_download_with_its_published_digest_is_saved() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("program");

        serve("abc").save_as(&program).unwrap();

        assert_eq!(std::fs::read_to_string(program).unwrap(), "abc");
    }

    #[test]
    fn a_download_with_another_digest_is_not_saved() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("program");

        let error = serve("tampered").save_as(&program).unwrap_err();

        assert!(error.to_string().contains("published digest"), "{error}");
        assert!(!program.exists());
    }
}
