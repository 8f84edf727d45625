//! Properties of the generators, the layouts and the file spelling.

use std::collections::BTreeSet;

use opconform_samples::{Rng, *};
use proptest::{prelude::*, test_runner::RngSeed};

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0usize..5, 0..5)
}

fn operands() -> impl Strategy<Value = Operand> {
    let parts = (
        shapes(),
        prop::sample::select(&DType::ALL[..]),
        prop::sample::select(Pattern::ALL),
        any::<u32>(),
        any::<u16>(),
    );
    parts.prop_map(|(shape, dtype, pattern, seed, layout)| {
        Operand::filled(Fill { pattern, seed }, &Meta::new(dtype, &shape), Layout::from_bits_truncate(layout))
    })
}

fn trues(mask: &Tensor) -> Vec<usize> {
    (0..mask.numel()).filter(|&i| mask.values::<bool>()[i]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_mask_has_a_true_unless_it_is_empty(shape in shapes(), density in 0.0..1.0, seed: u64) {
        let mask = mask_with_a_true(&shape, density, &mut Rng::new(seed));
        prop_assert_eq!(mask.shape(), &shape[..]);
        prop_assert_eq!(trues(&mask).is_empty(), shape.contains(&0));
    }

    #[test]
    fn the_forced_true_reaches_every_position(shape in prop::collection::vec(1usize..4, 0..3), seed: u64) {
        let mut rng = Rng::new(seed);
        let mut seen = BTreeSet::new();
        for _ in 0..300 {
            let set = trues(&mask_with_a_true(&shape, 0.0, &mut rng));
            prop_assert_eq!(set.len(), 1);
            seen.extend(set);
        }
        prop_assert_eq!(seen, (0..shape::numel(&shape)).collect::<BTreeSet<_>>());
    }

    #[test]
    fn a_recipes_storage_holds_the_operand(operand in operands()) {
        let recipe = operand.layout.recipe(operand.tensor.shape());
        let storage = recipe.storage_for(&operand.tensor);
        prop_assert_eq!(storage.take(&recipe.positions(), &recipe.shape), operand.tensor);
    }

    #[test]
    fn operands_survive_a_write_and_a_read(operand in operands(), as_data: bool) {
        let value = Value::Tensor(Operand { fill: operand.fill.filter(|_| !as_data), ..operand });
        let text = json::write_value(&value).to_string();
        let read = json::Reader::default().operand(&serde_json::from_str(&text).unwrap());
        prop_assert_eq!(read, Ok(value));
    }

    #[test]
    fn one_rounding_agrees_with_the_half_crate(x: f32) {
        prop_assert_eq!(DType::F16.round(x.into()).to_bits(), f16::from_f32(x).to_f64().to_bits());
        prop_assert_eq!(DType::BF16.round(x.into()).to_bits(), bf16::from_f32(x).to_f64().to_bits());
    }

    #[test]
    fn indices_stay_in_range(shape in shapes(), pattern in prop::sample::select(Pattern::ALL), size in 1i64..400, seed: u64) {
        for dtype in DTypes::INTS.iter() {
            let indices = pattern.indices(dtype, &shape, (-size, size - 1), &mut Rng::new(seed));
            prop_assert!(indices.to::<i64>().iter().all(|i| (-size..size).contains(i)));
        }
    }
}

#[test]
fn degenerate_tensors_print() {
    let printed = shape::DEGENERATE.map(|shape| Tensor::full(DType::F32, shape, Number::Int(1)).to_string());
    assert_eq!(printed, ["f32[] 1.0", "f32[0]", "f32[1] [1.0]", "f32[1, 1] [[1.0]]", "f32[2] [1.0, 1.0]"]);
}

/// Stored case files name these streams, so they must never change.
#[test]
fn seeded_fills_are_stable() {
    let fills = Pattern::ALL[..37].iter().flat_map(|&pattern| {
        DType::ALL.map(|dtype| Fill { pattern, seed: 7 }.tensor(dtype, &[3, 7]).to_string())
    });
    assert_eq!(stable_hash(&fills.collect::<String>(), 0), 4_967_886_467_691_055_298);
}
