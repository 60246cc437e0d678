//! A cluster of one real node: a kubelet, containerd, runc, kube-proxy and CoreDNS, with a control plane.
//!
//! It needs root. It has namespaces and cgroups of its own and no route out, and it ends when this process does.

mod addons;
mod cgroups;
mod daemons;
mod debian;
mod host;
mod image;
mod network;
mod sandbox;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use self::debian::Unpacked;
use self::host::{make_folder, run, write};
pub use self::image::Image;
use self::sandbox::Sandbox;
use crate::api::{Api, name_of, text};
use crate::lab::Lab;
use crate::objects::{namespace, object};
use crate::plane;

/// The image that every node has.
pub const BUSYBOX: &str = "unwind.test/busybox:1";

pub struct Node {
    /// The administrator's client.
    pub api: Api,
    debian: Unpacked,
    sandbox: Sandbox,
}

impl Node {
    /// Installs what is missing, and returns when pods run and Services have names.
    pub fn start() -> Self {
        assert!(sandbox::is_root(), "a real node needs root");
        let debian = Unpacked::install();
        let sandbox = Sandbox::start();
        daemons::link_programs(&sandbox, &debian);
        network::set_up(&sandbox);

        let hosts = ["127.0.0.1", network::NODE_ADDRESS, network::API_SERVICE_ADDRESS, "kubernetes.default.svc"];
        let authority = plane::write_keys(&sandbox.folder, &hosts);
        let api = Api::new(&network::expose_api_server(&sandbox), &authority, &plane::random_token());
        let node = Self { api, debian, sandbox };
        node.boot();
        node
    }

    fn boot(&self) {
        let Self { api, debian, sandbox } = self;
        daemons::start_api_server(sandbox, api);
        daemons::start_containerd(sandbox, debian);

        sandbox
            .await_startup("containerd answers", || self.ctr("version").output().is_ok_and(|ctr| ctr.status.success()));
        self.import(&Image::new(BUSYBOX));
        for image in addons::images(debian) {
            self.import(&image);
        }

        sandbox.await_startup("the API server is ready", || api.get_path("/readyz").is_success());
        addons::install(sandbox, api);
        daemons::start_controllers(sandbox);
        daemons::start_kubelet(sandbox);
        sandbox.await_startup("CoreDNS answers at its Service", || network::resolves_services(sandbox));
    }

    /// Creates a namespace, and returns a lab whose commands reach this cluster. `unwind` is the program under test.
    ///
    /// Other labs share the cluster, so a census or the list of writes has their objects too.
    pub fn lab(&self, unwind: impl Into<PathBuf>, namespace_name: &str) -> Lab {
        let lab = Lab::attach(unwind.into(), &self.api, &self.sandbox.folder);
        lab.create_one(&namespace(namespace_name));
        // No pod is admitted before this exists.
        lab.live(&object("v1", "ServiceAccount", namespace_name, "default"));
        lab
    }

    /// Builds an image, and gives it to the node.
    pub fn import(&self, image: &Image) {
        let scratch = tempfile::tempdir_in(self.sandbox.folder.join("tmp")).expect("a temporary folder can be made");
        self.import_archive(&image.write_archive(scratch.path(), &self.debian));
    }

    /// Gives the node the images in an uncompressed archive, in the format of OCI or of `docker save`.
    pub fn import_archive(&self, archive: &Path) {
        // The node does not see all of the host's folders, so it gets the file open.
        let archive = File::open(archive).unwrap_or_else(|error| panic!("cannot read {}: {error}", archive.display()));
        run(self.ctr("images import -").stdin(archive));
    }

    /// Makes a folder for a hostPath volume. It has the same path for the node and for the test.
    pub fn disk(&self, name: &str) -> PathBuf {
        let path = self.sandbox.folder.join("disks").join(name);
        make_folder(&path);
        path
    }

    /// Has the kubelet run a pod from a file. Returns the name and type of the mirror pod that it will create.
    pub fn add_static_pod(&self, pod: &Value) -> Value {
        let namespace = text(pod, "/metadata/namespace");
        let file = format!("{namespace}.{}.json", name_of(pod));
        // The kubelet must not read half of it.
        let draft = self.sandbox.folder.join("tmp").join(&file);
        write(&draft, pod);
        fs::rename(draft, self.sandbox.folder.join(daemons::STATIC_PODS).join(file)).expect("the file can be moved");

        object("v1", "Pod", namespace, &format!("{}-{}", name_of(pod), network::NODE_NAME))
    }

    /// A command that runs on the node, where it can reach pods and Services.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.sandbox.command(program)
    }

    fn ctr(&self, words: &str) -> Command {
        let mut ctr = self.command("ctr");
        ctr.arg("--address").arg(self.sandbox.folder.join(daemons::CONTAINERD_SOCKET));
        ctr.arg("--namespace=k8s.io").args(words.split(' '));
        ctr
    }
}
