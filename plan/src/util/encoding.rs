//! Compression and base64. Records come from the cluster, so there is a limit on the size that one may unpack to.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use ruzstd::decoding::StreamingDecoder;

const MAX_UNPACKED_MIB: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum EncodingError {
    #[error("its compressed data is damaged")]
    Compression,
    #[error("its base64 is damaged")]
    Base64,
    #[error("it unpacks to more than {0} MiB")]
    TooLarge(u64),
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).expect("writing to memory does not fail");
    encoder.finish().expect("writing to memory does not fail")
}

pub fn gunzip(bytes: &[u8]) -> Result<Vec<u8>, EncodingError> {
    gunzip_within(bytes, MAX_UNPACKED_MIB)
}

pub fn gunzip_within(packed: impl Read, limit_mib: u64) -> Result<Vec<u8>, EncodingError> {
    read_within_limit(MultiGzDecoder::new(packed), limit_mib)
}

pub fn unzstd(bytes: &[u8]) -> Result<Vec<u8>, EncodingError> {
    let decoder = StreamingDecoder::new_with_max_window_size(bytes, MAX_UNPACKED_MIB << 20)
        .map_err(|_| EncodingError::Compression)?;
    read_within_limit(decoder, MAX_UNPACKED_MIB)
}

fn read_within_limit(decoder: impl Read, limit_mib: u64) -> Result<Vec<u8>, EncodingError> {
    // One extra byte is enough to show that the data is over the limit.
    let mut bytes = Vec::new();
    decoder.take((limit_mib << 20) + 1).read_to_end(&mut bytes).map_err(|_| EncodingError::Compression)?;

    if bytes.len() as u64 > limit_mib << 20 {
        return Err(EncodingError::TooLarge(limit_mib));
    }
    Ok(bytes)
}

pub fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub fn unbase64(text: impl AsRef<[u8]>) -> Result<Vec<u8>, EncodingError> {
    STANDARD.decode(text).map_err(|_| EncodingError::Base64)
}
