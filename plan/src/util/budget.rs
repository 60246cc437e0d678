//! Limits the memory that parsed input takes.
//!
//! A limit on the size of a file is not enough: the eight bytes `{"a":0},` take about 700 as a tree.

use std::hint::black_box;

use super::nesting::punctuation;

/// What the parts of a `serde_json::Value` take, without their text. A map has room for eleven fields from the start.
pub const MAP_BYTES: usize = 640;
pub const LIST_BYTES: usize = 144;
pub const VALUE_BYTES: usize = 64;
const STRING_BYTES: usize = 32;

/// The tree of an ordinary object is smaller than its text times this, plus the next.
const USUAL_GROWTH: usize = 24;
const USUAL_OBJECT_BYTES: usize = 16 << 10;
/// Each time that objects may have taken this much, four times as much must still be free.
const CHECK_EVERY_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum OverBudget {
    #[error("it has too many small values, which would take more than {0} MiB of memory")]
    TooManyValues(usize),
    #[error("it is too large for the memory that this process may use")]
    NoMemory,
}

pub struct Budget {
    limit_mib: usize,
    spent: usize,
    since_check: usize,
}

impl Budget {
    /// For one YAML document, or one object.
    pub fn for_document() -> Self {
        Self::of_mib(384)
    }

    /// For a saved plan or a record, which is one document about all its objects.
    pub fn for_inventory() -> Self {
        Self::of_mib(768)
    }

    /// For a file of any number of objects. See [`Budget::admit_object`].
    pub fn for_objects() -> Self {
        Self::of_mib(256)
    }

    fn of_mib(limit_mib: usize) -> Self {
        Self { limit_mib, spent: 0, since_check: 0 }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit_mib << 20 { Err(OverBudget::TooManyValues(self.limit_mib)) } else { Ok(()) }
    }

    /// Call this before the text is parsed.
    pub fn admit(mut self, json: &[u8]) -> Result<(), OverBudget> {
        // Short text cannot be over the budget, whatever it has.
        if json.len().saturating_mul(MAP_BYTES) <= self.limit_mib << 20 {
            return Ok(());
        }
        self.spend(tree_bytes(json))
    }

    /// Only what an object takes beyond an ordinary one of its size counts, so that any number of those fit.
    pub fn admit_object(&mut self, json: &str) -> Result<(), OverBudget> {
        let bytes = tree_bytes(json.as_bytes());
        self.spend(bytes.saturating_sub(json.len().saturating_mul(USUAL_GROWTH) + USUAL_OBJECT_BYTES))?;

        // Under a limit such as `ulimit -v`, any other allocation that fails aborts the process.
        self.since_check += bytes + json.len();
        if self.since_check > CHECK_EVERY_BYTES {
            self.since_check = 0;
            let mut spare = Vec::<u8>::new();
            spare.try_reserve_exact(4 * CHECK_EVERY_BYTES + 2 * bytes).map_err(|_| OverBudget::NoMemory)?;
            black_box(spare);
        }
        Ok(())
    }
}

/// About what the text takes once it is parsed, without its strings' content.
fn tree_bytes(json: &[u8]) -> usize {
    let mut bytes: usize = 0;
    let mut previous = 0;
    for (_, mark) in punctuation(json) {
        bytes = bytes.saturating_add(match mark {
            b'"' if previous == b'{' => MAP_BYTES + STRING_BYTES,
            b'"' => STRING_BYTES,
            b'[' => LIST_BYTES,
            b',' => VALUE_BYTES,
            _ => 0,
        });
        previous = mark;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_of(item: &str, count: usize) -> String {
        format!("[{}0]", format!("{item},").repeat(count))
    }

    #[test]
    fn tiny_values_are_refused_and_the_same_bytes_in_a_string_are_not() {
        let tiny = list_of(r#"{"a":0}"#, 600_000);

        assert_eq!(Budget::for_document().admit(tiny.as_bytes()), Err(OverBudget::TooManyValues(384)));
        assert_eq!(Budget::for_document().admit(serde_json::to_string(&tiny).unwrap().as_bytes()), Ok(()));
    }

    #[test]
    fn any_number_of_ordinary_objects_fit_and_only_a_few_of_tiny_values() {
        let ordinary = r#"{"kind":"A","metadata":{"name":"a","labels":{"a":"b"}},"spec":{"a":{"b":[{"c":1}]}}}"#;
        let mut budget = Budget::for_objects();
        assert!((0..100_000).all(|_| budget.admit_object(ordinary).is_ok()));

        // This is about the most that the API server stores in one object.
        let tiny = list_of(r#"{"a":0}"#, 190_000);
        assert!(budget.admit_object(&tiny).is_ok());
        assert!((0..3).any(|_| budget.admit_object(&tiny).is_err()));
    }
}
