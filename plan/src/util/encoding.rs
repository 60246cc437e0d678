//! Compression and base64, with a limit on what a record may unpack to.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const MOST_MIB: u64 = 64;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory does not fail")
}

pub fn gunzip(bytes: &[u8]) -> Result<Vec<u8>, String> {
    bounded(flate2::read::GzDecoder::new(bytes))
}

pub fn unzstd(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let decoder = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(bytes, MOST_MIB << 20);
    bounded(decoder.map_err(|_| "its compressed data is damaged")?)
}

fn bounded(reader: impl Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    reader.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes).map_err(|_| "its compressed data is damaged")?;
    if bytes.len() as u64 > MOST_MIB << 20 {
        return Err(format!("it unpacks to more than {MOST_MIB} MiB"));
    }
    Ok(bytes)
}

pub fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub fn unbase64(text: impl AsRef<[u8]>) -> Result<Vec<u8>, String> {
    STANDARD.decode(text).map_err(|_| "its base64 is damaged".to_owned())
}
