//! Installs a package from conda-forge, with whichever package manager is on PATH.

use std::path::Path;
use std::process::Command;

use super::{Result, on_path};

pub(super) fn install(package: &str, prefix: &Path) -> Result<()> {
    for manager in ["micromamba", "mamba", "conda"].into_iter().filter_map(on_path) {
        // An earlier attempt may have left half an environment.
        let _ = std::fs::remove_dir_all(prefix);

        let mut create = Command::new(manager);
        create.args(["create", "-q", "-y", "--override-channels", "-c", "conda-forge", package, "-p"]).arg(prefix);
        if succeeds(&mut create) {
            return Ok(());
        }
    }

    if let Some(pixi) = on_path("pixi") {
        let mut install = Command::new(pixi);
        install.args(["global", "install", "-c", "conda-forge", package]).env("PIXI_HOME", prefix);
        if succeeds(&mut install) {
            return Ok(());
        }
    }
    Err(format!("no package manager could install {package}").into())
}

fn succeeds(command: &mut Command) -> bool {
    command.stdout(std::io::stderr()).status().is_ok_and(|status| status.success())
}
