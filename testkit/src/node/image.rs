//! Container images that are made from programs on this machine.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::debian::Unpacked;
use super::host::{copy, make_folder, run, write};

const PROGRAMS: &str = "/usr/local/bin";
const LIBRARIES: &str = "/usr/local/lib";

/// An image of busybox, the files that are added, and the libraries that they link to.
pub struct Image {
    name: String,
    /// The files on this machine, by their paths in the image.
    files: BTreeMap<String, PathBuf>,
    entrypoint: Option<String>,
    environment: Vec<String>,
    user: u32,
}

impl Image {
    /// The name needs a tag, and not `latest`, which the kubelet would try to pull.
    pub fn new(name: &str) -> Self {
        let environment = vec![format!("PATH={PROGRAMS}:/bin"), format!("LD_LIBRARY_PATH={LIBRARIES}")];
        Self { name: name.into(), files: BTreeMap::new(), entrypoint: None, environment, user: 0 }
    }

    /// Adds a program to `/usr/local/bin`. The first is the entrypoint. An image with none sleeps.
    pub fn program(mut self, source: &Path) -> Self {
        let path = format!("{PROGRAMS}/{}", source.file_name().expect("a program has a name").display());
        self.entrypoint.get_or_insert(path.clone());
        self.file(&path, source)
    }

    /// Adds a file at an absolute path.
    pub fn file(mut self, path: &str, source: &Path) -> Self {
        self.files.insert(path.into(), source.into());
        self
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.environment.push(format!("{name}={value}"));
        self
    }

    pub fn user(mut self, id: u32) -> Self {
        self.user = id;
        self
    }

    /// Writes an archive like that of `docker save` into an empty folder, and returns its path.
    pub(super) fn write_archive(&self, folder: &Path, debian: &Unpacked) -> PathBuf {
        let root = folder.join("root");
        add_busybox(&root, &debian.program("busybox"));
        for (path, source) in &self.files {
            copy(source, &root.join(path.trim_start_matches('/')));
        }
        self.add_libraries(&root, debian);

        // Whatever the umask is, a pod may run as any user.
        run(Command::new("tar").current_dir(folder).args(["-cf", "layer.tar", "--mode=a+rX", "-C", "root", "."]));
        let digest = run(Command::new("sha256sum").arg(folder.join("layer.tar")));

        let mut start = json!({"Env": self.environment, "User": self.user.to_string()});
        match &self.entrypoint {
            Some(program) => start["Entrypoint"] = json!([program]),
            None => start["Cmd"] = json!(["sleep", "365d"]),
        }
        let configuration = json!({
            "architecture": if ARCH == "aarch64" { "arm64" } else { "amd64" },
            "os": "linux",
            "config": start,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", &digest[..64])]},
        });
        write(&folder.join("image.json"), configuration);
        let manifest = json!([{"RepoTags": [self.name], "Config": "image.json", "Layers": ["layer.tar"]}]);
        write(&folder.join("manifest.json"), manifest);

        run(Command::new("tar").current_dir(folder).args([
            "-cf",
            "image.tar",
            "manifest.json",
            "image.json",
            "layer.tar",
        ]));
        folder.join("image.tar")
    }

    fn add_libraries(&self, root: &Path, debian: &Unpacked) {
        // The shell brings in the loader, which ldd leaves out for a program that needs nothing else. And ldd fails for
        // a file that is not linked dynamically, but still reports on the others.
        let mut ldd = Command::new("ldd");
        ldd.env("LD_LIBRARY_PATH", debian.libraries()).arg("/bin/sh").args(self.files.values());
        let report = ldd.output().expect("ldd starts").stdout;

        let mut libraries = BTreeMap::new();
        for line in String::from_utf8_lossy(&report).lines() {
            let Some((library, _address)) = line.trim().rsplit_once(" (0x") else { continue };
            let (name, source) = library.split_once(" => ").unwrap_or((library, library));
            if source.starts_with('/') {
                // The loader's name is an absolute path, which `join` keeps.
                libraries.insert(Path::new(LIBRARIES).join(name), PathBuf::from(source));
            }
        }
        for (path, source) in libraries {
            copy(&source, &root.join(path.strip_prefix("/").expect("the path is absolute")));
        }
    }
}

fn add_busybox(root: &Path, busybox: &Path) {
    copy(busybox, &root.join("bin/busybox"));
    for applet in run(Command::new(busybox).arg("--list")).lines() {
        if applet != "busybox" {
            symlink("busybox", root.join("bin").join(applet)).expect("a link can be made");
        }
    }

    make_folder(&root.join("tmp"));
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777)).expect("the folder is ours");
}
