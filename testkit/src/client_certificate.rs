//! A self-signed X.509 v1 certificate, of the kind that MicroK8s and older versions of OpenSSL issue.
//!
//! rcgen makes only v3, so the few fields are encoded here. No private key has to be stored in the repository.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData, SigningKey};

const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OBJECT_IDENTIFIER: u8 = 0x06;
const UTF8_STRING: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

const ECDSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x04, 0x03, 0x02];
const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];
const ORGANIZATION: &[u8] = &[0x55, 0x04, 0x0a];

/// Both are in PEM.
pub(crate) struct Identity {
    pub certificate: String,
    pub key: String,
}

pub(crate) fn version_1(user: &str, group: &str) -> Identity {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect("a key can be made");
    let algorithm = der(SEQUENCE, &[&der(OBJECT_IDENTIFIER, &[ECDSA_WITH_SHA256])]);
    let name = der(SEQUENCE, &[&attribute(ORGANIZATION, group), &attribute(COMMON_NAME, user)]);
    let validity = der(SEQUENCE, &[&der(UTC_TIME, &[b"200101000000Z"]), &der(GENERALIZED_TIME, &[b"29990101000000Z"])]);

    // A certificate with no version field before its serial number is v1.
    let serial_number = der(INTEGER, &[&[1]]);
    let signed = der(SEQUENCE, &[&serial_number, &algorithm, &name, &validity, &name, &key.subject_public_key_info()]);
    let signature = key.sign(&signed).expect("the key can sign");
    let certificate = der(SEQUENCE, &[&signed, &algorithm, &der(BIT_STRING, &[&[0], &signature])]);

    Identity {
        certificate: format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            STANDARD.encode(certificate)
        ),
        key: key.serialize_pem(),
    }
}

fn attribute(identifier: &[u8], value: &str) -> Vec<u8> {
    let pair = der(SEQUENCE, &[&der(OBJECT_IDENTIFIER, &[identifier]), &der(UTF8_STRING, &[value.as_bytes()])]);
    der(SET, &[&pair])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let length = u16::try_from(contents.len()).expect("a certificate is small");

    let mut encoded = match length.to_be_bytes() {
        [0, low] if low < 0x80 => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    encoded.extend(contents);
    encoded
}
