//! Seeded mutations of input. `UNWIND_FUZZ_CASES` raises the number of cases for a longer run.

use std::env;

use fastrand::Rng;
use serde_json::{Value, json};

const PIECES: [&str; 32] = [
    "\n",
    "\n---\n",
    "- ",
    ": ",
    "{",
    "}",
    "[",
    "]",
    "\"",
    "'",
    "&a ",
    "*a",
    "<<: ",
    "!!binary ",
    "|",
    "#",
    "_",
    "__",
    "/",
    ":",
    ",",
    "=",
    "\u{1b}[2J",
    "\\u001b",
    "é",
    "\u{feff}",
    "null",
    "-1",
    "99999999999999999999",
    "${",
    "..",
    "%YAML 1.1\n",
];

pub fn mutate(random: &mut Rng, seed: &str) -> String {
    let mut text = seed.to_owned();
    for _ in 0..random.usize(1..4) {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.floor_char_boundary(start + random.usize(..6) * random.usize(..3));
        let piece = if random.bool() {
            PIECES[random.usize(..PIECES.len())].to_owned()
        } else {
            text[start..end].repeat(random.usize(..40))
        };
        text.replace_range(start..end, &piece);
    }
    text
}

/// Mutates one value somewhere in a tree, so that the whole is still JSON.
pub fn mutate_value(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() && random.u8(..8) > 0 => {
            let index = random.usize(..fields.len());
            mutate_value(random, fields.values_mut().nth(index).unwrap());
        }
        Value::Array(items) if !items.is_empty() && random.u8(..8) > 0 => {
            let index = random.usize(..items.len());
            mutate_value(random, &mut items[index]);
        }
        Value::String(text) if random.bool() => *text = mutate(random, text),
        _ => {
            let replacements = [json!(null), json!(1), json!(""), json!([]), json!([1]), json!({}), json!(true)];
            *value = random.choice(replacements).unwrap();
        }
    }
}

pub fn damaged(random: &mut Rng, mut value: Value) -> Value {
    mutate_value(random, &mut value);
    value
}

/// `run` returns the text that a user would see.
pub fn each_case(default_cases: u64, run: impl Fn(&mut Rng) -> String) {
    let cases = env::var("UNWIND_FUZZ_CASES").map_or(default_cases, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let message = run(&mut Rng::with_seed(seed));
        assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "seed {seed}: {message:?}");
    }
}

pub fn message_of<T>(result: Result<T, impl ToString>) -> String {
    match result {
        Ok(_) => String::new(),
        Err(error) => error.to_string(),
    }
}
