//! Helpers that know nothing of Kubernetes.

pub mod blocking;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

/// Locks a mutex even if a thread panicked while it held it. No critical section in this crate can leave its data
/// half changed, so the panic need not spread.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Null becomes the empty string.
pub fn to_yaml(value: &Value) -> String {
    if value.is_null() {
        return String::new();
    }
    serde_saphyr::to_string(value).expect("any JSON value can be written as YAML")
}
