//! Digests that go into names and annotations. They are stored, so their form never changes.

use sha2::{Digest, Sha256};

/// SHA-256 in lower-case hexadecimal.
pub fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A short stand-in for text that cannot be part of a name.
pub fn digest(bytes: &[u8]) -> String {
    sha256_hex(bytes)[..20].to_owned()
}
