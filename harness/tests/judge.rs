//! The judge, against kernels that are right in unusual ways and wrong in subtle ones.

use std::sync::LazyLock;

use opconform::{
    Backend, Conventions, Description, Error, HostView, Outcome, Reference, Request, Suite, Symptom, Tester,
    opinfo::{Halt, OpInfo, Steps, Tier, Var},
    samples::{Call, DType, Fill, Number, Pattern, Tensor, Variant, shape},
};

static SUITE: LazyLock<Suite> = LazyLock::new(Suite::new);

/// The reference, except where `kernel` gives results for a call.
struct With<K>(K, Conventions);

impl<K: Fn(&Call<Tensor>) -> Option<Vec<Tensor>>> Backend for With<K> {
    type Tensor = HostView;

    fn upload(&mut self, host: &Tensor) -> Result<HostView, Error> {
        Reference.upload(host)
    }

    fn describe(&mut self, view: &HostView) -> Result<Description, Error> {
        Reference.describe(view)
    }

    fn download(&mut self, view: &HostView) -> Result<Tensor, Error> {
        Reference.download(view)
    }

    fn call(&mut self, request: &Request<HostView>) -> Result<Vec<HostView>, Error> {
        let own = self.0(&request.call().map(|_, view| view.read()));
        own.map_or_else(
            || Reference.call(request),
            |results| Ok(results.into_iter().map(HostView::from).collect()),
        )
    }

    fn conventions(&self) -> Conventions {
        self.1.clone()
    }
}

fn judge_under(conventions: Conventions, call: Call, results: Vec<Tensor>) -> Outcome {
    let op = SUITE.find_op(&call.op).unwrap();
    Tester::new(&SUITE, With(|_: &Call<Tensor>| Some(results.clone()), conventions))
        .test(op, op.check(call))
        .0
}

fn passes(call: &Call, results: impl Into<Vec<Tensor>>) -> bool {
    matches!(judge_under(Conventions::default(), call.clone(), results.into()), Outcome::Pass { .. })
}

/// How many of the quick tier's valid plain cases of `dtype` a kernel passes, and how many it fails.
fn score(op: &str, dtype: DType, kernel: impl Fn(&Call<Tensor>) -> Option<Tensor>) -> (usize, usize) {
    let (op, used) = (SUITE.find_op(op).unwrap(), std::cell::Cell::new(false));
    let own = |call: &Call<Tensor>| {
        (call.op == op.name() && call.tensors().all(|(_, tensor)| tensor.dtype() == dtype))
            .then(|| kernel(call))
            .flatten()
            .inspect(|_| used.set(true))
    };
    let mut tester =
        Tester::new(&SUITE, With(|call: &Call<Tensor>| Some(vec![own(call)?]), Conventions::default()));
    let plans = op
        .plan(Tier::Quick)
        .into_iter()
        .filter(|plan| plan.dtype() == Some(dtype) && plan.variant() == Some(Variant::Plain));
    let cases = plans.filter_map(|plan| plan.build(op, &plan.id(op), 0)).filter(|case| case.verdict.is_ok());
    let failed: Vec<bool> = cases
        .filter_map(|case| {
            let has_failed = matches!(tester.test(op, case).0, Outcome::Fail(_));
            used.take().then_some(has_failed)
        })
        .collect();
    (failed.iter().filter(|&&failed| !failed).count(), failed.iter().filter(|&&failed| failed).count())
}

fn map(call: &Call<Tensor>, f: impl Fn(f64) -> f64) -> Option<Tensor> {
    let input = call.operand("input");
    Some(Tensor::from_fn(input.dtype(), input.shape(), |i| Number::Float(f(input.get(i).to()))))
}

/// Reduces the last dim, or everything, with `fold`. Other calls are left to the reference.
fn reduce(call: &Call<Tensor>, fold: impl Fn(&[f32]) -> f32) -> Option<Tensor> {
    let (input, dims) = (call.operand("input"), call.ints("dim").collect::<Vec<_>>());
    let kept = if dims.is_empty() {
        &[][..]
    } else {
        input.shape().split_last().filter(|(_, rest)| dims == [rest.len() as i64])?.1
    };
    let plain = input.numel() > 0 && !call.flag("keepdim") && call.arg("dtype").is_none();
    let plain = plain && call.arg("correction").number().is_none_or(|n| n == Number::Int(1));
    plain.then(|| {
        Tensor::new(kept, input.to::<f32>().chunks(input.numel() / shape::numel(kept)).map(fold).collect())
            .cast(input.dtype())
    })
}

/// Multiplies two matrices, with `dot` over each row and column.
fn matmul(call: &Call<Tensor>, dot: impl Fn(&mut dyn Iterator<Item = (f32, f32)>) -> f32) -> Option<Tensor> {
    let (a, b) = (call.operand("input"), call.operand("other"));
    let (&[m, k], &[_, n]) = (a.shape(), b.shape()) else { return None };
    let (a, b) = (a.values::<f32>(), b.values::<f32>());
    Some(Tensor::new(
        &[m, n],
        (0..m * n).map(|at| dot(&mut (0..k).map(|i| (a[at / n * k + i], b[i * n + at % n])))).collect(),
    ))
}

fn pairwise(terms: &[f32]) -> f32 {
    if let [only] = terms {
        *only
    } else {
        pairwise(&terms[..terms.len() / 2]) + pairwise(&terms[terms.len() / 2..])
    }
}

#[test]
fn the_true_tail_of_gelu_passes_and_so_does_its_cancelled_formula() {
    for (form, x, truth) in [("none", -12.0_f32, -2.131_778_5e-32_f32), ("tanh", -9.0, -1.336_459_5e-28)] {
        let call = Call::new("gelu").with("input", Tensor::new(&[1], vec![x])).with("approximate", form);
        let verdicts = [truth, -0.0, -1e-6].map(|y| passes(&call, [Tensor::new(&[1], vec![y])]));
        assert_eq!(verdicts, [true, true, false], "{form}");
    }
}

#[test]
fn a_wrong_element_is_found_in_the_last_part_of_a_large_result() {
    let count = (1 << 20) + 3;
    let call = Call::new("exp").with("input", Tensor::new(&[count], vec![0.0_f32; count]));
    let mut results = vec![1.0_f32; count];
    assert!(passes(&call, [Tensor::new(&[count], results.clone())]));
    (results[7], results[count - 1]) = (1.5, 2.0);
    let outcome = judge_under(Conventions::default(), call, vec![Tensor::new(&[count], results)]);
    let Outcome::Fail(failure) = outcome else { panic!("{outcome:?}") };
    assert!(failure.message.starts_with("2 of") && failure.message.contains("at [1048578]"), "{failure:?}");
}

#[test]
fn every_order_of_summation_passes() {
    let sequential = |terms: &[f32]| terms.iter().sum::<f32>();
    let blocked =
        |terms: &[f32]| (0..8).map(|lane| terms.iter().skip(lane).step_by(8).sum::<f32>()).sum::<f32>();
    let orders = [&sequential as &dyn Fn(&[f32]) -> f32, &pairwise, &blocked];
    for (order, dtype) in
        orders.into_iter().flat_map(|order| [DType::F32, DType::F16, DType::BF16].map(|dtype| (order, dtype)))
    {
        let (passed, failed) = score("sum", dtype, |call| reduce(call, order));
        assert!(passed > 50 && failed == 0, "{dtype}: {passed} passed, {failed} failed");
    }
    let fused = score("matmul", DType::F32, |call| {
        matmul(call, |pairs| pairs.fold(0.0, |sum, (a, b)| a.mul_add(b, sum)))
    });
    let unfused = score("matmul", DType::F32, |call| matmul(call, |pairs| pairs.map(|(a, b)| a * b).sum()));
    assert!(fused.0 > 50 && fused.1 + unfused.1 == 0, "{fused:?} {unfused:?}");
}

#[test]
fn matmul_in_tf32_is_caught() {
    let tf32 = |x: f32| f32::from_bits(x.to_bits().wrapping_add(0x1000) & !0x1fff);
    let (passed, failed) =
        score("matmul", DType::F32, |call| matmul(call, |pairs| pairs.map(|(a, b)| tf32(a) * tf32(b)).sum()));
    assert!(failed > passed, "{passed} passed, {failed} failed");
}

#[test]
fn half_sums_in_their_own_dtype_are_caught() {
    for dtype in [DType::F16, DType::BF16] {
        let narrow =
            |terms: &[f32]| terms.iter().fold(0.0, |sum, term| dtype.round(f64::from(sum + term)) as f32);
        assert!(score("sum", dtype, |call| reduce(call, narrow)).1 > 20);
    }
}

#[test]
fn one_term_dropped_from_a_long_sum_is_caught() {
    let op = SUITE.find_op("sum").unwrap();
    let plan = op
        .plan(Tier::Full)
        .into_iter()
        .find(|plan| plan.longest() == 100_000 && plan.dtype() == Some(DType::F32))
        .unwrap();
    let call = plan.build(op, &plan.id(op), 0).unwrap().call;
    let terms = call.input().values::<f32>();
    assert!(terms.len() == 100_000 && passes(&call, [Tensor::new(&[], vec![pairwise(terms)])]));
    for dropped in [0, 31_415, 99_999] {
        assert!(!passes(&call, [Tensor::new(&[], vec![pairwise(terms) - terms[dropped]])]));
    }
}

#[test]
fn one_pass_variance_is_caught_and_the_stable_ones_pass() {
    let one_pass = |x: &[f32]| {
        (x.iter().map(|x| x * x).sum::<f32>() - x.iter().sum::<f32>().powi(2) / x.len() as f32)
            / (x.len() as f32 - 1.0)
    };
    let two_pass = |x: &[f32]| {
        let mean = x.iter().sum::<f32>() / x.len() as f32;
        x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / (x.len() as f32 - 1.0)
    };
    let welford = |x: &[f32]| {
        let step = |(mean, squares): (f32, f32), (i, &x): (usize, &f32)| {
            let next = mean + (x - mean) / (i + 1) as f32;
            (next, squares + (x - mean) * (x - next))
        };
        x.iter().enumerate().fold((0.0, 0.0), step).1 / (x.len() as f32 - 1.0)
    };
    assert!(score("var", DType::F32, |call| reduce(call, one_pass)).1 > 0);
    assert_eq!(score("var", DType::F32, |call| reduce(call, two_pass)).1, 0);
    assert_eq!(score("var", DType::F32, |call| reduce(call, welford)).1, 0);
}

#[test]
fn shortcuts_in_primitive_functions_are_caught() {
    assert!(score("log1p", DType::F32, |call| map(call, |x| (1.0 + x as f32).ln().into())).1 > 0);
    assert_eq!(score("log1p", DType::F32, |call| map(call, |x| (x as f32).ln_1p().into())).1, 0);
    assert!(score("exp", DType::F64, |call| map(call, |x| (x as f32).exp().into())).1 > 20);
    assert_eq!(score("exp", DType::F64, |call| map(call, f64::exp)).1, 0);
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::new(&[values.len()], values.to_vec())
}

fn ints(values: &[i64]) -> Tensor {
    Tensor::new(&[values.len()], values.to_vec())
}

#[test]
fn all_right_answers_pass_and_no_other() {
    let sort = Call::new("sort").with("input", floats(&[2.0, 1.0, 2.0]));
    let sorted = |indices| [floats(&[1.0, 2.0, 2.0]), ints(indices)];
    assert!(passes(&sort, sorted(&[1, 0, 2])) && passes(&sort, sorted(&[1, 2, 0])));
    assert!(
        !passes(&sort, sorted(&[1, 0, 0]))
            && !passes(&sort, sorted(&[0, 1, 2]))
            && !passes(&sort, sorted(&[1, 0, 3]))
    );
    assert!(!passes(&sort.with("stable", true), sorted(&[1, 2, 0])));

    let write = Call::new("index_put")
        .with("input", floats(&[0.0, 0.0]))
        .with("indices", [ints(&[1, 1])])
        .with("values", floats(&[3.0, 5.0]));
    assert_eq!(
        [3.0, 5.0, 4.0, 8.0, 0.0].map(|value| passes(&write, [floats(&[0.0, value])])),
        [true, true, false, false, false]
    );

    let zeros = Call::new("maximum").with("input", floats(&[0.0])).with("other", floats(&[-0.0]));
    assert!(passes(&zeros, [floats(&[0.0])]) && passes(&zeros, [floats(&[-0.0])]));
    assert!(!passes(&Call::new("contiguous").with("input", floats(&[-0.0])), [floats(&[0.0])]));

    let argmax = Call::new("argmax").with("input", floats(&[7.0, 7.0]));
    assert_eq!([0, 1].map(|index| passes(&argmax, [ints(&[index]).reshape(&[])])), [true, false]);
}

#[test]
fn an_overflow_that_may_not_happen_leaves_the_finite_answer_right() {
    let doubles = |values: [f64; 4]| Tensor::new(&[4], values.to_vec());
    let call = Call::new("layer_norm")
        .with("input", doubles([1.0, 1.0, f64::MIN, f64::MIN]))
        .with("normalized_shape", [4])
        .with("weight", doubles([1.0, 1.0, 1.0, 0.0]));
    assert_eq!(
        [0.0, f64::NAN, 1.0].map(|last| passes(&call, [doubles([1.0, 1.0, -1.0, last])])),
        [true, true, false]
    );
}

#[test]
fn a_slight_miss_reads_differently_from_a_gross_one() {
    let exp = |result: f32| {
        judge_under(
            Conventions::default(),
            Call::new("exp").with("input", floats(&[0.5])),
            vec![floats(&[result])],
        )
    };
    let off_by = |ulps: u32| exp(f32::from_bits(0.5f32.exp().to_bits() + ulps));
    assert!(matches!(off_by(1), Outcome::Pass { used, .. } if (0.2..0.7).contains(&used)));
    assert!(matches!(off_by(5), Outcome::Fail(failure) if failure.is_slight()));
    assert!(matches!(exp(1.7), Outcome::Fail(failure) if !failure.is_slight() && failure.used > 1e4));
}

#[test]
fn a_bound_that_admits_anything_is_uninformative() {
    let input = Fill { pattern: Pattern::LargeMean, seed: 0 }.tensor(DType::F32, &[50_000]);
    let outcome = judge_under(
        Conventions::default(),
        Call::new("var").with("input", input),
        vec![floats(&[5.0]).reshape(&[])],
    );
    assert!(matches!(outcome, Outcome::Pass { uninformative: true, .. }), "{outcome:?}");
}

#[test]
fn values_are_still_compared_under_conventions() {
    let passes = |conventions: &Conventions, call: &Call, result: Tensor| {
        matches!(judge_under(conventions.clone(), call.clone(), vec![result]), Outcome::Pass { .. })
    };
    let (bytes, less) = (
        Conventions { bool_as: Some(DType::U8), ..Conventions::default() },
        Call::new("lt").with("input", floats(&[1.0])).with("other", 2),
    );
    assert_eq!(
        [1u8, 0, 255].map(|mask| passes(&bytes, &less, Tensor::new(&[1], vec![mask]))),
        [true, false, false]
    );

    let (flushing, half) = (Conventions { flush_to_zero: true, ..Conventions::default() }, |x: f32| {
        Call::new("mul").with("input", floats(&[x])).with("other", floats(&[0.5]))
    });
    assert!(
        passes(&flushing, &half(1.5e-38), floats(&[0.0]))
            && !passes(&Conventions::default(), &half(1.5e-38), floats(&[0.0]))
    );
    assert!(!passes(&flushing, &half(1e-30), floats(&[0.0])));

    let (no_scalars, sum) = (
        Conventions { no_zero_d: true, ..Conventions::default() },
        Call::new("sum").with("input", floats(&[1.0, 2.0])),
    );
    assert_eq!([3.0, 4.0].map(|total| passes(&no_scalars, &sum, floats(&[total]))), [true, false]);
}

#[test]
fn a_scaled_products_gradient_may_overflow_only_where_its_unscaled_sum_does() {
    let greatest = |terms: [f32; 2]| {
        let (op, one) = (SUITE.find_op("addmm").unwrap(), floats(&[1.0]).reshape(&[1, 1]));
        let call = Call { variant: Variant::Gradient, ..Call::new("addmm") }
            .with("mat1", one.clone())
            .with("mat2", floats(&terms).reshape(&[1, 2]))
            .with("input", one)
            .with("alpha", 0.25)
            .with("grad_output", floats(&[1.0, 1.0]).reshape(&[1, 2]));
        let (checked, mut hi) = (op.check(call), 0.0);
        let answer = op.answer(&checked.call, checked.verdict.as_ref().unwrap());
        answer.outputs[0].bounds(0..1, |_, bounds| hi = bounds[0].hi);
        hi
    };
    assert_eq!(greatest([3e38, 3e38]), f64::INFINITY);
    assert!(greatest([1e38, 1e38]) < 0.5001e38);
}

#[test]
fn attention_admits_the_true_result_where_an_unscaled_score_overflows() {
    let column = |values: &[f64]| Tensor::new(&[values.len(), 1], values.to_vec());
    let call = Call::new("scaled_dot_product_attention")
        .with("query", column(&[2.0]))
        .with("key", column(&[f64::MAX, 1.0]))
        .with("value", column(&[1.0, 3.0]))
        .with("scale", 0.0);
    let verdicts = [2.0, 3.0].map(|mean| passes(&call, [column(&[mean])]));
    assert_eq!(verdicts, [true, false]);
}

fn nonzero_by(op: &'static OpInfo, backend: impl Backend, shape: &[usize]) -> (Outcome, Option<Call>) {
    let input = Tensor::from_fn(DType::F32, shape, |i| Number::Int(i64::from(i % 3 != 0)));
    Tester::new(&SUITE, backend).test(
        op,
        op.check(Call { variant: Variant::Decomposition, ..Call::new("nonzero") }.with("input", input)),
    )
}

#[test]
fn a_decomposition_with_its_strides_sliced_one_off_is_caught() {
    fn one_off(steps: &mut dyn Steps, call: &Call<Var>) -> Result<Var, Halt> {
        let input = call.operand("input");
        let (flat, shape) = (steps.flatten(input)?, &input.meta.shape);
        let places = steps.run(Call::new("nonzero").with("input", flat))?;
        let strides: Vec<i64> =
            shape::strides(shape)[1..].iter().chain(&[1]).map(|&stride| stride as i64).collect();
        let (strides, sizes) = (
            steps.constant(ints(&strides))?,
            steps.constant(ints(&shape.iter().map(|&size| size as i64).collect::<Vec<_>>()))?,
        );
        let quotients = steps.binary("floor_divide", &places, &strides)?;
        steps.binary("remainder", &quotients, &sizes)
    }
    let record = opconform::opinfo::catalogue().into_iter().find(|op| op.name() == "nonzero").unwrap();
    let broken: &OpInfo = Box::leak(Box::new(record.decomposition(one_off)));
    assert!(matches!(nonzero_by(broken, Reference, &[7]), (Outcome::Pass { .. }, None)));
    // Every step is right for its inputs, so the decomposition itself is to blame.
    assert!(
        matches!(nonzero_by(broken, Reference, &[3, 4]), (Outcome::Fail(failure), None) if failure.symptom == Symptom::Value)
    );
    assert!(matches!(
        nonzero_by(SUITE.find_op("nonzero").unwrap(), Reference, &[3, 4]).0,
        Outcome::Pass { .. }
    ));
}

#[test]
fn a_wrong_cumsum_is_blamed_and_not_nonzero() {
    let identity = |call: &Call<Tensor>| (call.op == "cumsum").then(|| vec![call.operand("input").clone()]);
    let (outcome, blamed) =
        nonzero_by(SUITE.find_op("nonzero").unwrap(), With(identity, Conventions::default()), &[3, 4]);
    let step = blamed.unwrap();
    assert!(
        matches!(outcome, Outcome::Fail(_)) && step.op == "cumsum" && step.input().shape() == [12],
        "{step}"
    );
}
