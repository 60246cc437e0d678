//! An HTTP proxy for a kubeconfig's `proxy-url`.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::http::{Result, read_request};
use crate::lab::Lab;

/// It connects every client to the lab's API server, whatever the client asks for.
pub struct Tunnel {
    pub url: String,
    connections: Arc<AtomicUsize>,
}

impl Tunnel {
    pub fn start(lab: &Lab) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let connections = Arc::new(AtomicUsize::new(0));

        let server = lab.api.server.replace("https://", "");
        let counter = connections.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if connect(client, &server).is_ok() {
                    counter.fetch_add(1, Ordering::SeqCst);
                }
            }
        });
        Self { url, connections }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn connect(mut client: TcpStream, server: &str) -> Result<()> {
    read_request(&mut BufReader::new(&client))?;
    let upstream = TcpStream::connect(server)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;

    copy_in_background(client.try_clone()?, upstream.try_clone()?);
    copy_in_background(upstream, client);
    Ok(())
}

fn copy_in_background(mut from: TcpStream, mut to: TcpStream) {
    std::thread::spawn(move || io::copy(&mut from, &mut to));
}
