//! The node's programs that conda-forge lacks. Their packages are only unpacked, since installing one starts its service.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::host::{make_folder, run, write};
use crate::tools::{cache_folder, lock_cache};

const PACKAGES: [&str; 3] = ["busybox-static", "containerd", "iptables"];

/// The packages' files, with those of the dependencies that the host lacks.
pub(super) struct Unpacked {
    root: PathBuf,
}

impl Unpacked {
    pub fn install() -> Self {
        let _lock = lock_cache("debian.lock");
        let root = cache_folder().join("debian");
        // It is written last, so that an installation that was cut off is not used.
        let completion_marker = root.join("complete");
        if !completion_marker.exists() {
            eprintln!("unpacking {} into {}", PACKAGES.join(", "), root.display());
            let _ = fs::remove_dir_all(&root);
            unpack_into(&root);
            write(&completion_marker, "");
        }
        Self { root }
    }

    pub fn program(&self, name: &str) -> PathBuf {
        for folder in ["usr/bin", "usr/sbin", "bin", "sbin"] {
            let path = self.root.join(folder).join(name);
            if path.exists() {
                return path;
            }
        }
        panic!("no package in {} has {name}", self.root.display());
    }

    pub fn libraries(&self) -> PathBuf {
        self.root.join(format!("usr/lib/{ARCH}-linux-gnu"))
    }
}

fn unpack_into(root: &Path) {
    let downloads = root.join("downloads");
    make_folder(&downloads.join("lists/partial"));
    make_folder(&downloads.join("archives/partial"));

    // With these, apt uses the host's sources, but neither writes its lists and caches nor runs its hooks.
    let settings = downloads.join("apt.conf");
    let folder = downloads.display();
    let lines = [
        &format!("Dir::State::Lists \"{folder}/lists\";"),
        &format!("Dir::Cache \"{folder}\";"),
        "Debug::NoLocking true;",
        "APT::Sandbox::User root;",
        "Acquire::Languages none;",
        "#clear APT::Update;",
    ];
    write(&settings, lines.join("\n") + "\n");
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.args(["-qq", "-c"]).arg(&settings);
        apt
    };

    // A source that has nothing to do with these packages may fail. If one that matters does, so does the download.
    apt().arg("update").status().expect("the node needs apt-get, as on Debian and Ubuntu");
    run(apt().args(["install", "--download-only", "--reinstall", "--no-install-recommends"]).args(PACKAGES));

    for entry in fs::read_dir(downloads.join("archives")).expect("the downloads can be listed") {
        let path = entry.expect("the downloads can be listed").path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            run(Command::new("dpkg-deb").arg("--extract").arg(path).arg(root));
        }
    }
    fs::remove_dir_all(downloads).expect("the downloads can be removed");
}
