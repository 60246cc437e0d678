//! The little of HTTP/1.1 that the proxies need. They work on sockets, so that they can break the protocol on purpose.

use std::io::{BufRead, Write};

use serde_json::json;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
pub type Request = ureq::http::Request<Vec<u8>>;

/// Reads one request, without the headers that must not be passed on.
pub fn read_request(reader: &mut impl BufRead) -> Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err("the client closed the connection".into());
        }
    }

    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head)?;
    let method = parsed.method.ok_or("the request has no method")?;
    let path = parsed.path.ok_or("the request has no path")?;

    let mut request = ureq::http::Request::builder().method(method).uri(path);
    let mut body_length = 0;
    for header in parsed.headers.iter() {
        match header.name.to_lowercase().as_str() {
            "content-length" => body_length = std::str::from_utf8(header.value)?.parse()?,
            "host" | "accept-encoding" => {}
            name => request = request.header(name, header.value),
        }
    }

    let mut body = vec![0; body_length];
    reader.read_exact(&mut body)?;
    Ok(request.body(body)?)
}

/// Passes on a reply of the API server, in one write.
pub fn write_reply(client: &mut impl Write, code: u16, body: &[u8]) -> Result<()> {
    let mut reply = format!("HTTP/1.1 {code} Relayed\r\nContent-Length: {}\r\n\r\n", body.len()).into_bytes();
    reply.extend_from_slice(body);
    Ok(client.write_all(&reply)?)
}

/// Answers with a Status, as if the API server had failed.
pub fn write_failure(client: &mut impl Write, code: u16, message: &str) -> Result<()> {
    let body = json!({"kind": "Status", "code": code, "message": message}).to_string();
    let reply = format!("HTTP/1.1 {code} Injected\r\nRetry-After: 0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    Ok(client.write_all(reply.as_bytes())?)
}
