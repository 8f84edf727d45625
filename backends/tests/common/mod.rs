#![allow(dead_code, reason = "each test file uses a part")]

use std::{
    path::Path,
    process::{Command, Output},
};

use serde_json::Value;

/// Runs `opconform` in the repository, and gives its exit code and all that it printed.
pub fn opconform(args: &str) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_opconform"))
        .args(args.split(' '))
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// A known failure's reproduction.
pub struct Reproduction {
    pub name: String,
    pub program: String,
}

impl Reproduction {
    /// What is wrong, unless running the program failed as its first line states.
    pub fn mismatch(&self, output: &Output) -> Option<String> {
        let text =
            format!("the process ended ({})\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        (output.status.success() || !self.is_shown_by(&text))
            .then(|| format!("{}:\n{}\n{text}", self.name, self.program))
    }

    fn is_shown_by(&self, output: &str) -> bool {
        let (_, stated) = self.program.lines().next().unwrap().split_once(": ").unwrap();
        let assertion = ["wrong value", "wrong dtype or shape", "an invalid call was accepted"]
            .into_iter()
            .find(|text| self.program.contains(text));
        let refusal: String = stated.chars().take(40).collect();
        // A traceback also quotes the source of the assertion.
        let raised = |text: &str| {
            output.lines().any(|line| {
                line.trim_start_matches("AssertionError: ")
                    .trim_start_matches("assertion `left == right` failed: ")
                    .starts_with(text)
            })
        };
        output.contains(&refusal) || assertion.is_some_and(raised)
    }
}

/// The reproduction of each witness in a backend's expectations.
pub fn reproductions(backend: &str, expectations: &str) -> Vec<Reproduction> {
    let file: toml::Table = expectations.parse().unwrap();
    let (_, run) = opconform(&format!("run --case neg/f32/plain --backend {backend} --format json"));
    let header: Value = serde_json::from_str(run.lines().next().unwrap()).unwrap();
    let device = header["backends"][0]["library"]["device"].as_str().unwrap();
    let reproduction = |entry: &toml::Value| {
        let has_feature = |feature: &&str| device.split([' ', ',']).any(|word| word == *feature);
        let holds_here = list_words(entry, "device").iter().all(|prefix| device.starts_with(prefix))
            && list_words(entry, "features").iter().all(has_feature)
            && !list_words(entry, "no_features").iter().any(has_feature);
        // A reproduction has no assertion about which storage a result is in.
        let is_about_storage =
            list_words(entry, "message").iter().any(|pattern| pattern.contains("shares the storage"));
        (holds_here && !is_about_storage).then_some(())?;
        let (name, witness) = (
            entry["name"].as_str()?,
            serde_json::from_str::<Value>(entry.get("witness")?.as_str()?).unwrap(),
        );
        let (code, program) = opconform(&format!(
            "explain {}/witness/{name} --backend {backend} --reproduction",
            witness["op"].as_str()?
        ));
        assert_eq!(code, 0, "{name}: {program}");
        Some(Reproduction { name: name.into(), program })
    };
    file["expect"].as_array().unwrap().iter().filter_map(reproduction).collect()
}

/// Returns the words of a key that takes one word or a list.
fn list_words<'a>(entry: &'a toml::Value, key: &str) -> Vec<&'a str> {
    let Some(value) = entry.get(key) else { return Vec::new() };
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(toml::Value::as_str).collect()
}

/// Returns how many cases of the quick tier that `entry` selects pass, and how many fail.
fn count_selected_cases(backend: &str, entry: &toml::Value) -> (usize, usize) {
    let mut args = format!("run --backend {backend} --format json");
    let options =
        [("op", "op"), ("dtype", "dtype"), ("check", "check"), ("any_tags", "tag"), ("no_tags", "skip-tag")];
    for (key, option) in options {
        list_words(entry, key).iter().for_each(|word| args += &format!(" --{option} {word}"));
    }
    let (_, output) = opconform(&args);
    let required_tags = list_words(entry, "tags");
    let is_selected = |case: &Value| {
        let has_tag = |tag: &&str| case["tags"].as_array().unwrap().contains(&(*tag).into());
        case["type"] == "case" && case["elements"] != 0 && required_tags.iter().all(has_tag)
    };
    let cases: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).filter(is_selected).collect();
    let passed_count = cases.iter().filter(|case| case["outcome"] == "pass").count();
    (passed_count, cases.iter().filter(|case| case["failure"].is_object()).count())
}

/// Checks that the file has recorded results, and that each of its entries for wrong values on a CPU has a
/// limit, pins the wrong value by its message, or selects few cases that pass.
pub fn check_value_entries_are_limited(backend: &str, expectations: &str) {
    /// An entry may select this many passing cases, or as many as fail.
    const MAX_PASSED_COUNT: usize = 50;
    let file: toml::Table = expectations.parse().unwrap();
    assert!(file.contains_key("results"), "{backend} has no recorded results");
    let is_unlimited = |entry: &&toml::Value| {
        let pins_value = list_words(entry, "message").iter().any(|pattern| pattern.contains("got"));
        list_words(entry, "fails").contains(&"value")
            && list_words(entry, "device") != ["cuda"]
            && !(entry.get("factor").is_some() || entry.get("deviation").is_some() || pins_value)
    };
    let describe_if_wide = |entry: &toml::Value| {
        let (passed_count, failed_count) = count_selected_cases(backend, entry);
        (passed_count > failed_count.max(MAX_PASSED_COUNT))
            .then(|| format!("{}: {passed_count} pass and {failed_count} fail", entry["name"]))
    };
    let entries = file["expect"].as_array().unwrap().iter();
    let too_wide: Vec<String> = entries.filter(is_unlimited).filter_map(describe_if_wide).collect();
    assert!(too_wide.is_empty(), "{too_wide:#?}");
}
