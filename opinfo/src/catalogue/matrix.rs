//! Matrix and vector products.

use opconform_samples::{Call, DType, DTypes, Element, Meta, Shape, Tensor, Value, Variant, shape};

use crate::{
    OpInfo, Rule, Sample, Size, Spec, Sum, Values, Verdict,
    family::{Product, Products, exact, ints},
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        matmul(),
        product("mm", &["input", "mat2"], [2, 2]),
        product("bmm", &["input", "mat2"], [3, 3]),
        product("mv", &["input", "vec"], [2, 1]),
        product("dot", &["input", "tensor"], [1, 1]),
        product("addmm", &["mat1", "mat2", "input"], [2, 2]),
        product("baddbmm", &["batch1", "batch2", "input"], [3, 3]),
        product("addmv", &["mat", "vec", "input"], [2, 1]),
        linear(),
        outer(),
    ]
}

/// The two factors, then the bias if there is one.
type Names = &'static [&'static str];

fn matmul_rule(s: &mut Rule) -> Verdict {
    let a = s.input(Spec::data(DTypes::NUMBERS).rank(1..))?;
    let (batch, matrix) = a.shape.split_at(a.rank().saturating_sub(2));
    let (rows, inner) = (&matrix[..matrix.len() - 1], matrix[matrix.len() - 1]);
    s.works_along(inner);
    if s.rare("other", |other| other.meta().is_some_and(|other| other.rank() < 2)) {
        s.tensor("other", Spec::data(a.dtype).shape([inner]))?;
        return s.output(a.dtype, &[batch, rows].concat());
    }
    let b =
        s.tensor("other", Spec::data(a.dtype).broadcasts_with(batch).ending([inner.into(), Size::ANY]))?;
    let batch = shape::broadcast(batch, &b.shape[..b.rank() - 2]).expect("the spec says that they broadcast");
    s.output(a.dtype, &[&batch, rows, &b.shape[b.rank() - 1..]].concat())
}

/// The sizes of each product, and where its two matrices start.
fn matrices(call: &Call, names: Names) -> ([usize; 3], impl Iterator<Item = (usize, usize)>) {
    let (a, b) = (call.tensor(names[0]).shape(), call.tensor(names[1]).shape());
    let k = a[a.len() - 1];
    let (m, n) = (if a.len() > 1 { a[a.len() - 2] } else { 1 }, if b.len() > 1 { b[b.len() - 1] } else { 1 });
    let (a, b) = (&a[..a.len().saturating_sub(2)], &b[..b.len().saturating_sub(2)]);
    let batch: Shape = shape::broadcast(a, b).expect("the rule accepted the call");
    let [a, b] = [a, b].map(|own| shape::positions(&batch, &shape::broadcast_strides(own, &batch), 0));
    ([m, k, n], a.into_iter().zip(b).map(move |(a, b)| (a * m * k, b * k * n)))
}

fn matmul_terms(call: &Call, names: Names, term: &mut dyn FnMut(Product)) {
    let ([m, k, n], starts) = matrices(call, names);
    for (batch, (a, b)) in starts.enumerate() {
        for (row, inner) in (0..m).flat_map(|row| (0..k).map(move |inner| (row, inner))) {
            (0..n).for_each(|column| {
                term(Product {
                    place: (batch * m + row) * n + column,
                    left: Some(a + row * k + inner),
                    right: b + inner * n + column,
                })
            });
        }
    }
}

/// The signature of matrixmultiply's products.
type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

fn multiply<T: Element + From<f32>>(
    call: &Call,
    names: Names,
    out: &Meta,
    [a, b]: [&[T]; 2],
    gemm: Gemm<T>,
) -> Vec<T> {
    let ([m, k, n], starts) = matrices(call, names);
    let mut product = vec![T::default(); out.numel()];
    for (c, (at_a, at_b)) in product.chunks_exact_mut(m * n).zip(starts) {
        let (a, b, [k_stride, n_stride]) =
            (&a[at_a..][..m * k], &b[at_b..][..k * n], [k as isize, n as isize]);
        // SAFETY: the three slices hold row-major matrices of exactly these sizes.
        unsafe {
            gemm(
                m,
                k,
                n,
                1.0.into(),
                a.as_ptr(),
                k_stride,
                1,
                b.as_ptr(),
                n_stride,
                1,
                0.0.into(),
                c.as_mut_ptr(),
                n_stride,
                1,
            )
        }
    }
    product
}

/// In multiplications.
const WORTH_A_THREAD: usize = 1 << 26;

/// The same sums as the terms give, through fast products. `None` unless every operand is of middling size.
fn matmul_direct(call: &Call, names: Names, out: &Meta) -> Option<Values> {
    let [a, b] = [0, 1].map(|i| call.tensor(names[i]).to::<f64>());
    let (terms, dtype) = (matrices(call, names).0[1], out.dtype);
    if terms > 1 << 20 || !a.iter().chain(&*b).all(|x| *x == 0.0 || (1e-15..1e15).contains(&x.abs())) {
        return None;
    }
    let integers = a.iter().chain(&*b).all(|x| x.fract() == 0.0);
    let sums = || multiply(call, names, out, [&a, &b], matrixmultiply::dgemm);
    // The magnitudes need only be bounded, so f32 will do, with room for its own rounding.
    let room = 1.0 + (terms + 2) as f64 * f64::from(f32::EPSILON);
    let magnitudes = || {
        let [a, b] = [&a, &b].map(|values| values.iter().map(|x| x.abs() as f32).collect::<Vec<f32>>());
        multiply(call, names, out, [&a, &b], matrixmultiply::sgemm)
    };
    let (sums, magnitudes) = match terms * out.numel() {
        ..WORTH_A_THREAD => (sums(), magnitudes()),
        _ => std::thread::scope(|scope| {
            let magnitudes = scope.spawn(magnitudes);
            (sums(), magnitudes.join().expect("a product does not panic"))
        }),
    };
    Some(Values::Streamed(Box::new(move |start, bounds| {
        for (i, bound) in (start..).zip(bounds) {
            *bound =
                Sum::summed(sums[i], f64::from(magnitudes[i]) * room, terms, integers, true).total(dtype);
        }
    })))
}

/// Gives it the reference and gradient of the matrix product of `names`.
fn multiplies(op: OpInfo, names: Names) -> OpInfo {
    let terms = move |call: &Call, _: &Meta, term: &mut dyn FnMut(Product)| matmul_terms(call, names, term);
    let products = Products { names, after_bias: 0, terms };
    op.products(products).variants([Variant::Out]).reference(move |call, out| {
        let direct = (names.len() == 2 && out.dtype.is_float() && out.numel() > 0)
            .then(|| matmul_direct(call, names, out));
        direct.flatten().unwrap_or_else(|| products.values(call, out))
    })
}

fn matmul() -> OpInfo {
    multiplies(OpInfo::new("matmul", matmul_rule), &["input", "other"]).samples(|| {
        let row = |name, a: &[usize], b: &[usize]| Sample::of(name, a).arg("other", Sample::data(b));
        vec![
            row("vector_by_vector", &[5], &[5]),
            row("vector_by_batch", &[5], &[2, 5, 3]),
            row("single_row", &[1, 64], &[64, 48]),
            row("batch_by_matrix", &[2, 3, 4], &[4, 5]),
            row("tiles", &[65, 33], &[33, 67]),
        ]
    })
}

/// A product of factors with fixed ranks. With a bias, it is `beta * bias + alpha * product`.
fn product(name: &'static str, names: Names, [left, right]: [usize; 2]) -> OpInfo {
    let rule = move |s: &mut Rule| {
        let mut out = s.tensor(names[0], Spec::data(DTypes::NUMBERS).rank(left..=left))?;
        let inner = out.shape.pop().unwrap_or(0);
        let batch = out.shape.iter().take(right.saturating_sub(2)).map(|&size| Size::from(size));
        let sizes = batch.chain([inner.into()]).chain((right > 1).then_some(Size::ANY));
        let other = s.tensor(names[1], Spec::data(out.dtype).shape(sizes))?;
        out.shape.extend(other.shape.last().copied().filter(|_| right > 1));
        if let Some(&bias) = names.get(2) {
            s.tensor(bias, Spec::data(out.dtype).broadcasts_to(&out.shape))?;
            for name in ["beta", "alpha"] {
                let factor = s.optional(name, 1).then(|| s.scalar(name, out.dtype)).transpose()?;
                // A BLAS reads neither factor then, and PyTorch does not say whether it does.
                s.avoid(name == "alpha" && factor.is_some_and(|alpha| !alpha.to::<bool>()))?;
            }
        }
        s.works_along(inner);
        s.output(out.dtype, &out.shape)
    };
    multiplies(OpInfo::new(name, rule), names)
}

fn linear() -> OpInfo {
    let terms = |call: &Call, out: &Meta, term: &mut dyn FnMut(Product)| {
        let &[rows, inner] = call.tensor("weight").shape() else {
            unreachable!("the rule accepted the call")
        };
        for place in 0..out.numel() {
            (0..inner).for_each(|i| {
                term(Product { place, left: Some(place / rows * inner + i), right: place % rows * inner + i })
            });
        }
    };
    OpInfo::new("linear", |s| {
        let mut x = s.input(Spec::data(DTypes::NUMBERS).rank(1..))?;
        let inner = x.shape.pop().unwrap_or(0);

        let rows = s
            .tensor("weight", Spec::data(x.dtype).shape([Size::ANY, inner.into()]).uncovered("rank"))?
            .shape[0];
        if s.usual("bias", Value::None) {
            s.tensor("bias", Spec::covering(x.dtype).shape([rows]).uncovered("rank").uncovered("size"))?;
        }
        s.works_along(inner);
        s.output(x.dtype, &[&x.shape[..], &[rows]].concat())
    })
    .products(Products { names: &["input", "weight", "bias"], after_bias: 0, terms })
}

fn outer() -> OpInfo {
    const PAIR: &[&str; 2] = &["input", "vec2"];
    OpInfo::new("outer", |s| {
        let a = s.input(Spec::data(DTypes::ALL).rank(1..=1))?;
        let b = s.tensor("vec2", Spec::data(DTypes::ALL).rank(1..=1))?;
        let dtype: DType = s.promote(PAIR);
        s.output(dtype, &[a.shape[0], b.shape[0]])
    })
    .samples(|| Sample::degenerate_pairs("vec2", Sample::data).collect())
    .products(Products {
        names: PAIR,
        after_bias: 0,
        terms: |_: &Call, out: &Meta, term: &mut dyn FnMut(Product)| {
            (0..out.numel()).for_each(|place| {
                term(Product { place, left: Some(place / out.shape[1]), right: place % out.shape[1] })
            })
        },
    })
    .reference(|call, out| {
        let column: Tensor = call.input().reshape(&[out.shape[0], 1]);
        let call = call.clone().with("input", column);
        if out.dtype.is_float() {
            exact(&call, out, *PAIR, |[a, b]| a * b)
        } else {
            ints(&call, out, *PAIR, |[a, b]| a.wrapping_mul(b))
        }
    })
    .decomposition(|steps, call| {
        let (a, b) = (call.operand("input"), call.operand("vec2"));
        let column = steps.run(Call::new("unsqueeze").with("input", a).with("dim", 1))?;
        steps.binary("mul", &column, b)
    })
    .variants([Variant::Out])
}
