//! Attention, and the rotary embeddings that go with it.

use opconform_samples::{Call, DType, DTypes, Meta, Pattern, Value, shape};

use super::softmax::{log_sum_exp, softmax, softmax_backward};
use crate::{Gradients, OpInfo, Real, Rule, Sample, Size, Spec, Sum, Verdict};

const OPERANDS: [&str; 3] = ["query", "key", "value"];

pub(super) fn ops() -> Vec<OpInfo> {
    vec![attention(), rope("rope", false, 2), rope("rope_i", true, 2), rope("rope_thd", false, 1)]
}

fn attention_rule(s: &mut Rule) -> Verdict {
    let q = s.tensor(
        "query",
        Spec::data(DTypes::FLOATS)
            .rank(2..=4)
            .ending([Size::ANY, (1..).into()])
            .uncovered("rank")
            .uncovered("size")
            .usually(Pattern::Unit),
    )?;
    let (batch, &[rows, width]) = q.shape.split_last_chunk().expect("the rank is at least 2");
    let mut shared = batch.to_vec();
    let grouped = s.flag("enable_gqa", false)?;
    s.covers("enable_gqa", !grouped || batch.last().is_some_and(|&heads| heads > 0), "comes with heads")?;
    if let Some(heads) = shared.last_mut().filter(|_| grouped) {
        let given =
            s.given("key").and_then(Value::meta).and_then(|key| key.shape.iter().rev().nth(2).copied());
        *heads = given
            .filter(|&own| heads.is_multiple_of(own))
            .unwrap_or(*heads / (2..=*heads).find(|&n| heads.is_multiple_of(n)).unwrap_or(1));
    }
    let leading = |last: [Size; 2]| {
        Spec::data(q.dtype).shape(shared.iter().map(|&size| Size::from(size)).chain(last)).uncovered("rank")
    };
    // PyTorch also broadcasts the leading dims.
    let alike = |s: &Rule, name| {
        s.given(name)
            .and_then(Value::meta)
            .is_none_or(|own| own.rank() == q.rank() && own.shape.starts_with(&shared))
    };
    s.covers("key", alike(s, "key") && alike(s, "value"), "and `value` have the leading dims of `query`")?;
    let columns =
        s.tensor("key", leading([(1..).into(), width.into()]).usually(Pattern::Unit))?.shape[q.rank() - 2];
    let depth =
        s.tensor("value", leading([columns.into(), Size::ANY.usually(width..=width)]))?.shape[q.rank() - 1];
    let masked = s.optional("attn_mask", Value::None);
    if masked {
        let adds =
            s.sometimes("attn_mask", 2, |mask| mask.meta().is_some_and(|mask| mask.dtype != DType::Bool));
        let spec = if adds { Spec::covering(q.dtype) } else { Spec::mask().uncovered("dtype") };
        let mask = s.tensor("attn_mask", spec.broadcasts_to(&[batch, &[rows, columns]].concat()))?;
        s.covers("attn_mask", mask.rank() >= 2, "has at least two dims")?;
    }
    let causal = s.flag("is_causal", false)?;
    s.covers("is_causal", !(causal && masked), "comes with no mask")?;
    if s.optional("scale", Value::None) {
        s.number("scale", &[1.0.into(), 0.25.into(), 0.1.into()])?;
    }
    s.tag("oblong", rows != columns);
    s.works_along(columns);
    s.output(q.dtype, &[batch, &[rows, depth]].concat())
}

/// One query against its head's keys.
struct Row {
    /// Which query it is, and which key is its head's first, counted over all heads.
    query: usize,
    first_key: usize,
    scores: Vec<Real>,
    /// Whether each key is masked out, and so may be passed over.
    hidden: Vec<bool>,
}

fn scale(call: &Call) -> (f64, usize) {
    let width = call.tensor("query").shape().last().map_or(1, |&width| width);
    (call.arg("scale").number().map_or(1.0 / (width as f64).sqrt(), |scale| scale.to()), width)
}

fn rows(call: &Call, out: &Meta, mut visit: impl FnMut(Row)) {
    let ([q, k], (scale, width), key) =
        (["query", "key"].map(|name| call.tensor(name).to::<f64>()), scale(call), call.tensor("key").shape());
    let (rows, columns, zero) = (out.shape[out.rank() - 2], key[key.len() - 2], Real::new(0.0, out.dtype));
    let group = shape::numel(&out.shape[..out.rank() - 2]) / shape::numel(&key[..key.len() - 2]).max(1);
    let mask = call
        .arg("attn_mask")
        .tensor()
        .map(|mask| mask.tensor.expand(&[&out.shape[..out.rank() - 1], &[columns]].concat()));
    for query in 0..q.len() / width {
        let first_key = query / rows / group * columns;
        let score = |column: usize| {
            let offset = match mask
                .as_ref()
                .map(|mask| (mask.dtype(), mask.get(query * columns + column).to::<f64>()))
            {
                Some((DType::Bool, seen)) => seen.ln(),
                Some((_, offset)) => offset,
                None => f64::from(!call.flag("is_causal") || column <= query % rows).ln(),
            };
            // The scale may be split between the two operands, or applied to their sum.
            let term = |i: usize| {
                let (q, k) = (zero.exactly(q[query * width + i]), k[(first_key + column) * width + i]);
                let scaled_last = q * k * scale;
                // The product may overflow where the score does not.
                let term =
                    if scaled_last.is_finite() { scaled_last } else { (q * scale * k).or(scaled_last) };
                term.rounded().rounded().rounded()
            };
            let raw = Sum::of((0..width).map(term), out.dtype);
            let hidden = offset == f64::NEG_INFINITY;
            (if hidden { zero.exactly(offset).or(raw + offset) } else { raw + offset }, hidden)
        };
        let (scores, hidden) = (0..columns).map(score).unzip();
        visit(Row { query, first_key, scores, hidden });
    }
}

/// A fused kernel divides last, so its sum of these `values` may overflow.
fn overflows_undivided(values: impl Iterator<Item = f64>, dtype: DType) -> bool {
    !Sum::of(values.filter(|value| value.is_finite()).map(|value| Real::new(value, dtype)), dtype).is_finite()
}

fn attend(call: &Call, out: &Meta) -> Vec<Real> {
    let (v, depth, mut results) = (call.tensor("value").to::<f64>(), out.shape[out.rank() - 1], Vec::new());
    rows(call, out, |Row { first_key, scores, hidden, .. }| {
        let weights = softmax(&scores, out.dtype);
        // A row that sees nothing is NaN by the formula, and zero in PyTorch.
        let blind = scores.iter().all(|score| score.lo == f64::NEG_INFINITY);
        for i in 0..depth {
            let term = |(column, &weight): (usize, &Real)| {
                let term = weight * v[(first_key + column) * depth + i];
                if hidden[column] { term.or_zero() } else { term }
            };
            let sum = Sum::of(weights.iter().enumerate().map(term), out.dtype);
            let values = (first_key..first_key + scores.len()).map(|key| v[key * depth + i]);
            results.push(if overflows_undivided(values, out.dtype) {
                sum.anything()
            } else if blind {
                sum.or_zero()
            } else {
                sum
            });
        }
    });
    results
}

fn attention_backward(call: &Call, out: &Meta, gradients: &mut Gradients) {
    let ([q, k, v], [to_q, to_k, to_v]) =
        (OPERANDS.map(|name| gradients.saved(name)), OPERANDS.map(|name| gradients.leaf(name)));
    let ((scale, width), depth, like) =
        (scale(call), out.shape[out.rank() - 1], Real::stepwise(0.0, gradients.work));
    rows(call, out, |Row { query, first_key, scores, .. }| {
        let g = gradients.incoming[query * depth..][..depth].to_vec();
        // A fused kernel works the weights out again, from the saved logarithm of their sum.
        let level = log_sum_exp(&scores, out.dtype);
        let weights: Vec<Real> = softmax(&scores, out.dtype)
            .into_iter()
            .zip(&scores)
            .map(|(p, &s)| p.or((s - level).exp()))
            .collect();
        let pull =
            |key: usize| Sum::of((0..depth).map(|i| g[i] * v[key * depth + i]), out.dtype).saved_like(like);
        let pulls: Vec<Real> = (first_key..first_key + scores.len()).map(pull).collect();
        for ((key, by_score), weight) in
            (first_key..).zip(softmax_backward(&weights, &pulls, out.dtype)).zip(&weights)
        {
            (0..depth).for_each(|i| gradients.add(to_v, key * depth + i, g[i] * weight.saved_like(like)));
            for i in 0..width {
                gradients.add(to_q, query * width + i, (by_score * k[key * width + i] * scale).rounded());
                gradients.add(to_k, key * width + i, (by_score * q[query * width + i] * scale).rounded());
            }
        }
    });
}

fn attention() -> OpInfo {
    OpInfo::new("scaled_dot_product_attention", attention_rule)
        .samples(|| {
            let row = |name, query: &[usize], key: &[usize]| {
                Sample::new(name).arg("query", Sample::data(query)).arg("key", Sample::data(key))
            };
            vec![
                row("causal", &[1, 2, 9, 64], &[1, 2, 9, 64]).arg("is_causal", true),
                row("very_wide_head", &[1, 65539], &[2, 65539]).arg("value", Sample::data(&[2, 2])),
                row("one_token", &[2, 2, 1, 32], &[2, 2, 70, 32]),
                row("grouped_heads", &[2, 4, 3, 64], &[2, 2, 5, 64]).arg("enable_gqa", true),
            ]
        })
        .reference(attend)
        .gradient(&OPERANDS, attention_backward)
        .sizes([32, 96, 128])
}

/// For each element of the result: its own, its partner, its angle, and the sign of the partner's term.
fn rotations(
    call: &Call,
    interleaved: bool,
    time: usize,
) -> impl Iterator<Item = (usize, usize, usize, f64)> {
    let (shape, table) = (call.input().shape(), call.tensor("cos").shape());
    let (strides, half, per_batch) =
        (shape::strides(shape), shape[3] / 2, if table.len() == 3 { table[1] } else { 0 });
    (0..call.input().numel()).map(move |i| {
        let (at, gap) = (i % shape[3], if interleaved { 1 } else { half });
        let (pair, second) = if interleaved { (at / 2, at % 2 == 1) } else { (at % half, at >= half) };
        let angle = (i / strides[0] * per_batch + i / strides[time] % shape[time]) * half + pair;
        if second { (i, i - gap, angle, 1.0) } else { (i, i + gap, angle, -1.0) }
    })
}

/// Turns pairs of the last dim by an angle for each position along the dim `time`. The pairs are
/// neighbours if `interleaved`, and else half the dim apart.
fn rope(name: &'static str, interleaved: bool, time: usize) -> OpInfo {
    const NAMES: [&str; 3] = ["input", "cos", "sin"];
    OpInfo::new(name, move |s| {
        let x = s.input(Spec::covering(DTypes::FLOATS).shape([
            Size::ANY,
            Size::ANY,
            Size::ANY,
            Size::ANY.multiple_of(2),
        ]))?;
        let batch =
            s.rare("cos", |cos| cos.meta().is_some_and(|cos| cos.rank() == 3)).then_some(x.shape[0].into());
        let table =
            [Size::from(x.shape[time]..).usually(x.shape[time]..=x.shape[time] + 2), (x.shape[3] / 2).into()];
        let cos = s.tensor(
            "cos",
            Spec::data(x.dtype).shape(batch.into_iter().chain(table)).usually(Pattern::Unit),
        )?;
        s.tag("spare_batched_angles", cos.rank() == 3 && cos.shape[1] > x.shape[time]);
        s.tensor("sin", Spec::like(&cos).uncovered("rank").uncovered("size").usually(Pattern::Unit))?;
        s.output(x.dtype, &x.shape)
    })
    .reference(move |call, out| {
        let [x, cos, sin] = NAMES.map(|name| call.tensor(name).to::<f64>());
        let real = |x: f64| Real::new(x, out.dtype);
        rotations(call, interleaved, time)
            .map(|(i, j, at, sign)| real(x[i]) * cos[at] + real(sign * x[j]) * sin[at])
            .collect::<Vec<_>>()
    })
    .gradient(&NAMES, move |call, _, gradients| {
        let ([x, cos, sin], [to_x, to_cos, to_sin]) =
            (NAMES.map(|name| gradients.saved(name)), NAMES.map(|name| gradients.leaf(name)));
        for (i, j, at, sign) in rotations(call, interleaved, time) {
            let (g, signed) = (gradients.incoming[i], gradients.incoming[i].monotonic(|g| sign * g));
            for (leaf, element, term) in [
                (to_x, i, g * cos[at]),
                (to_x, j, signed * sin[at]),
                (to_cos, at, g * x[i]),
                (to_sin, at, signed * x[j]),
            ] {
                gradients.add(leaf, element, term);
            }
        }
    })
    .sizes([128])
}
