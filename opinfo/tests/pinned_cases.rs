//! Pins the ids, order and data of the generated cases to the hashes in `pinned_cases.txt`.
//!
//! After an intended change, rewrite that file:
//!
//! ```sh
//! OPCONFORM_UPDATE_PINS=1 cargo test -p opconform-opinfo --test pinned_cases
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
};

use opconform_opinfo::{OpInfo, Tier, catalogue};
use opconform_samples::{Number, Value, stable_hash};

const PINS_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pinned_cases.txt");
const UPDATE_VARIABLE: &str = "OPCONFORM_UPDATE_PINS";
const COLUMNS: [&str; 4] = ["quick_ids", "full_ids", "stress_ids", "quick_calls"];
/// Calls whose plan asks for a longer dim are not built, to keep the test quick.
const MAX_DIM_SIZE: usize = 1100;

/// A running hash that is the same on every platform.
#[derive(Default)]
struct Digest(u64);

impl Digest {
    fn write_text(&mut self, text: &str) {
        self.0 = stable_hash(text, self.0);
    }

    fn write_word(&mut self, word: u64) {
        let product = (self.0 ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = product ^ (product >> 32);
    }

    fn write_number(&mut self, number: Number) {
        self.write_word(match number {
            Number::Bool(flag) => flag.into(),
            Number::Int(integer) => integer.cast_unsigned(),
            // The sign and payload of a NaN depend on the platform.
            Number::Float(float) if float.is_nan() => u64::MAX,
            Number::Float(float) => float.to_bits(),
        });
    }

    fn write_value(&mut self, value: &Value) {
        match value {
            Value::None => self.write_text("none"),
            Value::Number(number) => {
                self.write_word(number.kind() as u64);
                self.write_number(*number);
            }
            Value::Text(text) => self.write_text(text),
            Value::DType(dtype) => self.write_text(dtype.name()),
            Value::Meta(meta) => panic!("a generated call holds a {meta} tensor without data"),
            Value::Tensor(operand) => {
                self.write_text(operand.tensor.dtype().name());
                operand.tensor.shape().iter().for_each(|&size| self.write_word(size as u64));
                operand.layout.names().for_each(|name| self.write_text(name));
                operand.tensor.iter().for_each(|element| self.write_number(element));
            }
            Value::List(items) => {
                self.write_word(items.len() as u64);
                items.iter().for_each(|item| self.write_value(item));
            }
        }
    }
}

fn list_ids(op: &OpInfo, tier: Tier) -> Vec<String> {
    op.plan(tier).iter().map(|plan| plan.id(op)).collect()
}

fn hash_ids(op: &OpInfo, tier: Tier) -> u64 {
    stable_hash(&list_ids(op, tier).join("\n"), 0)
}

/// Hashes the quick tier's calls at seed 0. A plan that builds no call adds nothing.
fn hash_quick_calls(op: &OpInfo) -> u64 {
    let mut digest = Digest::default();
    for plan in op.plan(Tier::Quick).iter().filter(|plan| plan.longest() <= MAX_DIM_SIZE) {
        let id = plan.id(op);
        let Some(checked) = plan.build(op, &id, 0) else { continue };
        digest.write_text(&id);
        for (name, value) in &checked.call.args {
            digest.write_text(name);
            digest.write_value(value);
        }
    }
    digest.0
}

/// The contents of the pins file for the current catalogue, sorted by operator.
fn format_pins() -> String {
    let mut ops = catalogue();
    ops.sort_by_key(OpInfo::name);
    let mut text = format!("# operator {}\n", COLUMNS.join(" "));
    for op in &ops {
        let [quick, full, stress] = [Tier::Quick, Tier::Full, Tier::Stress].map(|tier| hash_ids(op, tier));
        let calls = hash_quick_calls(op);
        text += &format!("{} {quick:016x} {full:016x} {stress:016x} {calls:016x}\n", op.name());
    }
    text
}

/// Maps each operator to its hashes, in the order of `COLUMNS`.
fn parse_pins(text: &str) -> BTreeMap<&str, Vec<&str>> {
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '))
        .map(|(name, hashes)| (name, hashes.split_whitespace().collect()))
        .collect()
}

fn describe_change(expected: Option<&Vec<&str>>, actual: Option<&Vec<&str>>) -> String {
    match (expected, actual) {
        (None, _) => "added".into(),
        (_, None) => "removed".into(),
        (Some(expected), Some(actual)) => {
            let changed_columns: Vec<&str> = (0..COLUMNS.len())
                .filter(|&index| expected.get(index) != actual.get(index))
                .map(|index| COLUMNS[index])
                .collect();
            format!("changed {}", changed_columns.join(", "))
        }
    }
}

#[test]
fn generated_cases_match_their_pinned_hashes() {
    let actual_text = format_pins();
    if env::var_os(UPDATE_VARIABLE).is_some_and(|value| value == "1") {
        fs::write(PINS_PATH, &actual_text).unwrap();
    }
    let expected_text = fs::read_to_string(PINS_PATH).unwrap();
    let (expected, actual) = (parse_pins(&expected_text), parse_pins(&actual_text));
    let names: BTreeSet<&str> = expected.keys().chain(actual.keys()).copied().collect();
    let changes: Vec<String> = names
        .into_iter()
        .filter(|name| expected.get(name) != actual.get(name))
        .map(|name| format!("  {name}: {}", describe_change(expected.get(name), actual.get(name))))
        .collect();
    assert!(
        changes.is_empty(),
        "the generated cases differ from {PINS_PATH}:\n{}\n\
         Expectations files store recorded results in plan order, so a changed plan makes users' recorded \
         results stale for that operator and needs an upgrade step in the changelog.\n\
         If the change is intended, rerun this test with {UPDATE_VARIABLE}=1 to rewrite the hashes.",
        changes.join("\n")
    );
}

#[test]
fn each_tier_plan_is_a_prefix_of_the_next() {
    for op in catalogue() {
        let [quick, full, stress] = [Tier::Quick, Tier::Full, Tier::Stress].map(|tier| list_ids(&op, tier));
        assert!(full.starts_with(&quick), "`{}`: the quick plan is not a prefix of the full plan", op.name());
        assert!(
            stress.starts_with(&full),
            "`{}`: the full plan is not a prefix of the stress plan",
            op.name()
        );
    }
}
