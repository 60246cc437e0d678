//! A proxy in front of the API server that injects faults and latency, and counts what passes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::api::Api;
use crate::lab::Lab;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Throttled,
    ServerError,
    /// The request takes effect, and the connection closes before the reply.
    LostReply,
    /// The request is never passed on, and never answered.
    Stall,
    /// A watch or a list's next page is told that its version is too old.
    Expired,
    /// The token in use is turned down from now on.
    ExpiredCredential,
}

#[derive(Clone, Default)]
pub struct Schedule {
    pub seed: u64,
    /// Each fault, with the share of requests that get it.
    pub faults: Vec<(Fault, f64)>,
    pub latency: Duration,
    /// Lists are cut into pages of this many objects.
    pub page: Option<usize>,
    /// The reply to this write, counted from 1, is held back until the client goes away.
    pub hold_write: Option<usize>,
}

#[derive(Default)]
struct State {
    schedule: Mutex<(Schedule, fastrand::Rng)>,
    revoked: Mutex<Vec<String>>,
    requests: AtomicUsize,
    writes: AtomicUsize,
    /// The longest chain of requests in which each was sent after the reply to the one before.
    depth: AtomicUsize,
    is_holding: AtomicBool,
    is_closed: AtomicBool,
}

pub struct Proxy {
    state: Arc<State>,
    address: std::net::SocketAddr,
    /// The flag that sends unwind through it, with a credential plugin that gives a new token each time.
    pub flag: String,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(self.address);
    }
}

impl Proxy {
    pub fn start(lab: &Lab) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let (address, state) = (listener.local_addr().expect("it is bound"), Arc::new(State::default()));
        let (api, shared) = (lab.api.clone(), state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::SeqCst)) {
                let (api, state) = (api.clone(), shared.clone());
                std::thread::spawn(move || _ = serve(&api, &state, stream));
            }
        });
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": format!("{}.%s", lab.api.token)}});
        let script = lab.folder().join(lab.write("credential.sh", format!("printf '{credential}' $$")));
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": [script], "interactiveMode": "Never"});
        Self {
            state,
            address,
            flag: format!("--kubeconfig={}", lab.kubeconfig(&format!("http://{address}"), json!({"exec": exec}))),
        }
    }

    /// Also starts the counts afresh.
    pub fn set(&self, schedule: Schedule) {
        let random = fastrand::Rng::with_seed(schedule.seed);
        *self.state.schedule.lock().unwrap() = (schedule, random);
        [&self.state.requests, &self.state.writes, &self.state.depth]
            .iter()
            .for_each(|count| count.store(0, Ordering::SeqCst));
        self.state.is_holding.store(false, Ordering::SeqCst);
    }

    pub fn is_holding(&self) -> bool {
        self.state.is_holding.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> usize {
        self.state.requests.load(Ordering::SeqCst)
    }

    pub fn writes(&self) -> usize {
        self.state.writes.load(Ordering::SeqCst)
    }

    pub fn round_trips(&self) -> usize {
        self.state.depth.load(Ordering::SeqCst)
    }
}

type Failure = Box<dyn std::error::Error>;

fn read_request(reader: &mut impl BufRead) -> Result<ureq::http::Request<Vec<u8>>, Failure> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err("closed".into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head)?;
    let mut request =
        ureq::http::Request::builder().method(parsed.method.ok_or("no method")?).uri(parsed.path.ok_or("no path")?);
    let mut body = Vec::new();
    for header in parsed.headers.iter() {
        match &*header.name.to_lowercase() {
            "content-length" => body.resize(std::str::from_utf8(header.value)?.parse()?, 0),
            "host" | "accept-encoding" => {}
            name => request = request.header(name, header.value),
        }
    }
    reader.read_exact(&mut body)?;
    Ok(request.body(body)?)
}

fn refuse(stream: &mut TcpStream, code: u16, message: &str) -> std::io::Result<()> {
    let body = json!({"kind": "Status", "code": code, "message": message}).to_string();
    stream.write_all(
        format!("HTTP/1.1 {code} Injected\r\nRetry-After: 0\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .as_bytes(),
    )
}

fn serve(api: &Api, state: &State, mut stream: TcpStream) -> Result<(), Failure> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let mut request = read_request(&mut reader)?;
        let mut path = request.uri().to_string();
        let is_write = request.method() != "GET" && !path.contains("selfsubject") && !path.contains("dryRun=");
        let (is_watch, depth) = (path.contains("watch=true"), state.depth.load(Ordering::SeqCst) + 1);
        let (schedule, fault) = {
            let (schedule, random) = &mut *state.schedule.lock().unwrap();
            (schedule.clone(), schedule.faults.iter().find(|(_, share)| random.f64() < *share).map(|(fault, _)| *fault))
        };
        state.requests.fetch_add(1, Ordering::SeqCst);
        let token = request.headers().get("authorization").ok_or("no token")?.to_str()?.to_owned();
        state.revoked.lock().unwrap().extend((fault == Some(Fault::ExpiredCredential)).then(|| token.clone()));
        let is_revoked = state.revoked.lock().unwrap().contains(&token) || !token.contains(&api.token);
        std::thread::sleep(schedule.latency);
        match fault {
            _ if is_revoked => refuse(&mut stream, 401, "Unauthorized")?,
            Some(Fault::Throttled) => refuse(&mut stream, 429, "too many requests")?,
            Some(Fault::ServerError) => {
                refuse(&mut stream, [500, 502, 503, 504][depth % 4], "the server is having trouble")?
            }
            Some(Fault::Expired) if is_watch || path.contains("continue=") => refuse(&mut stream, 410, "too old")?,
            Some(Fault::Stall) => return Ok(reader.read_to_end(&mut Vec::new()).map(drop)?),
            _ => {
                if let Some((size, (start, rest))) = schedule.page.zip(path.split_once("limit=")) {
                    path = format!("{start}limit={size}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()));
                }
                *request.uri_mut() = format!("{}{path}", api.server).parse()?;
                request.headers_mut().insert("authorization", format!("Bearer {}", api.token).parse()?);
                let (head, body) = api.agent.run(request)?.into_parts();
                if is_write && Some(state.writes.fetch_add(1, Ordering::SeqCst) + 1) == schedule.hold_write {
                    state.is_holding.store(true, Ordering::SeqCst);
                    return Ok(reader.read_to_end(&mut Vec::new()).map(drop)?);
                }
                if fault == Some(Fault::LostReply) {
                    return Ok(());
                }
                let (code, mut body) = (head.status.as_u16(), body.into_reader());
                if is_watch {
                    write!(stream, "HTTP/1.1 {code} Relayed\r\nConnection: close\r\n\r\n")?;
                    return Ok(std::io::copy(&mut body, &mut stream).map(drop)?);
                }
                let mut bytes = Vec::new();
                body.read_to_end(&mut bytes)?;
                state.depth.fetch_max(depth, Ordering::SeqCst);
                stream.write_all(
                    &[format!("HTTP/1.1 {code} Relayed\r\nContent-Length: {}\r\n\r\n", bytes.len()).as_bytes(), &bytes]
                        .concat(),
                )?;
            }
        }
    }
}

/// An HTTP proxy that tunnels to the lab's API server and nowhere else. Returns its URL and a count of its tunnels.
pub fn tunnel(lab: &Lab) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
    let (url, tunnels) =
        (format!("http://{}", listener.local_addr().expect("it is bound")), Arc::new(AtomicUsize::new(0)));
    let (server, count) = (lab.api.server.replace("https://", ""), tunnels.clone());
    let join = move |mut client: TcpStream| -> Result<(), Failure> {
        read_request(&mut BufReader::new(&client))?;
        let upstream = TcpStream::connect(&server)?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        count.fetch_add(1, Ordering::SeqCst);
        for (mut from, mut to) in [(client.try_clone()?, upstream.try_clone()?), (upstream, client)] {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
        Ok(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = join(client)));
    (url, tunnels)
}
