//! A real S3 server on loopback, which keeps each object as a file.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use crate::plane::free_port;
use crate::process::Daemon;
use crate::tools::Tool;
use crate::wait::wait_until;

pub struct S3 {
    /// The folder of the one bucket, which is called `team`.
    pub bucket: PathBuf,
    port: u16,
    _daemon: Daemon,
}

impl S3 {
    pub fn start(folder: &Path) -> Self {
        let (root, port) = (folder.join("s3"), free_port());
        let bucket = root.join("team");
        fs::create_dir_all(&bucket).expect("the folder can be made");

        let place = folder.display();
        let words = format!(
            "serve s3 {place}/s3 --addr=127.0.0.1:{port} --auth-key=tester,s3-password --dir-cache-time=0s \
             --config={place}/rclone.conf --cache-dir={place}/rclone-cache"
        );
        let arguments: Vec<String> = words.split(' ').map(Into::into).collect();
        let daemon = Daemon::start(&Tool::Rclone.path(), &arguments, &folder.join("s3.log"));
        wait_until("the S3 server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { bucket, port, _daemon: daemon }
    }

    /// With an endpoint and credentials, a client asks no other host.
    pub fn variables(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", "tester".into()),
            ("AWS_SECRET_ACCESS_KEY", "s3-password".into()),
        ]
    }
}
