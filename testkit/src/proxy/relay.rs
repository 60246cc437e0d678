//! One connection through the fault proxy.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering;

use super::http::{Request, Result, read_request, write_failure, write_reply};
use super::{Fault, Schedule, State};
use crate::api::Api;

const SERVER_ERRORS: [u16; 4] = [500, 502, 503, 504];

/// What happens to the connection after a request.
enum Next {
    KeepAlive,
    Close,
    /// Send nothing more, and wait until the client disconnects.
    Hang,
}

/// One request, and what the schedule has chosen for it.
struct Exchange {
    request: Request,
    schedule: Schedule,
    fault: Option<Fault>,
    /// Its position in the longest chain of requests that ends with it.
    round_trip: usize,
}

pub(super) fn serve(api: &Api, state: &State, mut client: TcpStream) -> Result<()> {
    client.set_nodelay(true)?;
    let mut reader = BufReader::new(client.try_clone()?);

    loop {
        let exchange = Exchange::begin(state, read_request(&mut reader)?);
        match exchange.answer(api, state, &mut client)? {
            Next::KeepAlive => {}
            Next::Close => return Ok(()),
            Next::Hang => {
                io::copy(&mut reader, &mut io::sink())?;
                return Ok(());
            }
        }
    }
}

impl Exchange {
    fn begin(state: &State, request: Request) -> Self {
        let round_trip = state.round_trips.load(Ordering::SeqCst) + 1;
        let schedule = state.schedule.lock().unwrap().clone();
        let fault = choose_fault(&schedule, &mut state.random.lock().unwrap());
        state.requests.fetch_add(1, Ordering::SeqCst);
        Self { request, schedule, fault, round_trip }
    }

    fn query_has(&self, text: &str) -> bool {
        self.request.uri().query().is_some_and(|query| query.contains(text))
    }

    fn is_watch(&self) -> bool {
        self.query_has("watch=true")
    }

    fn is_write(&self) -> bool {
        let is_review = self.request.uri().path().contains("selfsubject");
        self.request.method() != "GET" && !is_review && !self.query_has("dryRun=")
    }

    fn answer(self, api: &Api, state: &State, client: &mut TcpStream) -> Result<Next> {
        let token = self.request.headers().get("authorization").ok_or("the request has no token")?.to_str()?.to_owned();
        if self.fault == Some(Fault::ExpiredCredential) {
            state.revoked_tokens.lock().unwrap().push(token.clone());
        }
        let is_authorized = token.contains(&api.token) && !state.revoked_tokens.lock().unwrap().contains(&token);

        std::thread::sleep(self.schedule.latency);
        if !is_authorized {
            write_failure(client, 401, "Unauthorized")?;
            return Ok(Next::KeepAlive);
        }

        match self.fault {
            Some(Fault::Throttled) => write_failure(client, 429, "too many requests")?,
            Some(Fault::ServerError) => {
                let code = SERVER_ERRORS[self.round_trip % SERVER_ERRORS.len()];
                write_failure(client, code, "the server is having trouble")?;
            }
            Some(Fault::Expired) if self.is_watch() || self.query_has("continue=") => {
                write_failure(client, 410, "too old")?;
            }
            Some(Fault::Stall) => return Ok(Next::Hang),
            _ => return self.forward(api, state, client),
        }
        Ok(Next::KeepAlive)
    }

    fn forward(self, api: &Api, state: &State, client: &mut TcpStream) -> Result<Next> {
        let is_write = self.is_write();
        let is_watch = self.is_watch();

        let mut request = self.request;
        let mut path = request.uri().to_string();
        if let Some(size) = self.schedule.page {
            path = with_page_size(&path, size);
        }
        *request.uri_mut() = format!("{}{path}", api.server).parse()?;
        request.headers_mut().insert("authorization", format!("Bearer {}", api.token).parse()?);
        let response = api.agent.run(request)?;

        if is_write {
            let number = state.writes.fetch_add(1, Ordering::SeqCst) + 1;
            if self.schedule.hold_write == Some(number) {
                state.is_holding.store(true, Ordering::SeqCst);
                return Ok(Next::Hang);
            }
        }
        if self.fault == Some(Fault::LostReply) {
            return Ok(Next::Close);
        }

        let code = response.status().as_u16();
        let mut body = response.into_body().into_reader();
        if is_watch {
            write!(client, "HTTP/1.1 {code} Relayed\r\nConnection: close\r\n\r\n")?;
            io::copy(&mut body, client)?;
            return Ok(Next::Close);
        }

        let mut bytes = Vec::new();
        body.read_to_end(&mut bytes)?;
        state.round_trips.fetch_max(self.round_trip, Ordering::SeqCst);
        write_reply(client, code, &bytes)?;
        Ok(Next::KeepAlive)
    }
}

fn choose_fault(schedule: &Schedule, random: &mut fastrand::Rng) -> Option<Fault> {
    for &(fault, share) in &schedule.faults {
        if random.f64() < share {
            return Some(fault);
        }
    }
    None
}

/// Replaces the value of the `limit` parameter, if there is one.
fn with_page_size(path: &str, size: usize) -> String {
    let Some((before, rest)) = path.split_once("limit=") else {
        return path.to_owned();
    };
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    format!("{before}limit={size}{after}")
}
