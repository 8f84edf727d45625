//! Operators whose results are sums of products. Listing the terms gives the values and the gradient.

use opconform_samples::{Call, Meta, Number, Pattern, Tensor, shape};

use crate::{Gradients, OpInfo, Real, Sum, Values};

/// One term of one result.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The element of the result.
    pub place: usize,
    /// The element of the first operand, or `None` for its zero padding.
    pub left: Option<usize>,
    /// The element of the second operand.
    pub right: usize,
}

/// A coefficient that the call may have.
fn factor(call: &Call, name: &str) -> Number {
    call.arg(name).number().unwrap_or(Number::Int(1))
}

/// The operands of a sum of products, and how they pair up.
#[derive(Clone, Copy)]
pub struct Products<F> {
    /// The two factors, then the bias if there may be one. The call's `alpha` and `beta` scale them.
    pub names: &'static [&'static str],
    /// How many dims of the result follow those of the bias.
    pub after_bias: usize,
    /// Lists the terms.
    pub terms: F,
}

impl<F: Fn(&Call, &Meta, &mut dyn FnMut(Product))> Products<F> {
    /// The bias, and its element for each of the result's.
    fn bias<'a>(&self, call: &'a Call, out: &Meta) -> Option<(&'a Tensor, Vec<usize>)> {
        let bias = &call.arg(self.names.get(2)?).tensor()?.tensor;
        let own = [bias.shape(), &vec![1; self.after_bias]].concat();
        // With a `beta` of zero, not even NaN in the bias is read.
        factor(call, "beta")
            .to::<bool>()
            .then(|| (bias, shape::positions(&out.shape, &shape::broadcast_strides(&own, &out.shape), 0)))
    }

    fn ints(&self, call: &Call, out: &Meta) -> Tensor {
        let [left, right] = [0, 1].map(|i| call.tensor(self.names[i]).to::<i64>());
        let [alpha, beta] = ["alpha", "beta"].map(|name| factor(call, name).to::<i64>());
        let mut sums = self.bias(call, out).map_or(vec![0; out.numel()], |(bias, places)| {
            places.into_iter().map(|i| bias.get(i).to::<i64>().wrapping_mul(beta)).collect()
        });
        (self.terms)(call, out, &mut |term| {
            let product = term.left.map_or(0, |i| left[i]).wrapping_mul(right[term.right]);
            sums[term.place] = sums[term.place].wrapping_add(product.wrapping_mul(alpha));
        });
        Tensor::new(&out.shape, sums).cast(out.dtype)
    }

    /// The right values of the result.
    pub fn values(&self, call: &Call, out: &Meta) -> Values {
        if !out.dtype.is_float() {
            return self.ints(call, out).into();
        }
        let [left, right] = [0, 1].map(|i| call.tensor(self.names[i]).to::<f64>());
        let [alpha, beta] = ["alpha", "beta"].map(|name| factor(call, name).to::<f64>());
        let (zero, bias) = (Real::new(0.0, out.dtype), self.bias(call, out));
        let leaves_range =
            |x: f64| x != 0.0 && !(zero.work.min_normal()..=zero.work.max_value()).contains(&x.abs());
        let sums = |scale: f64| {
            let mut sums = vec![Sum::default(); out.numel()];
            (self.terms)(call, out, &mut |term| match term.left {
                // BLAS scales one factor first, which may overflow or underflow.
                Some(i)
                    if scale != 1.0
                        && [left[i], right[term.right]].iter().any(|x| leaves_range(scale * x)) =>
                {
                    let (a, b) = (zero.exactly(left[i]), zero.exactly(right[term.right]));
                    sums[term.place].add((a * scale * b).or(b * scale * a));
                }
                Some(i) => sums[term.place].add_product(scale * left[i], right[term.right]),
                // A kernel may multiply by the padding or leave it out.
                None => sums[term.place].add(zero.or(zero.exactly(0.0 * right[term.right]))),
            });
            sums
        };
        let scaled = |x: Real, by: f64| if by == 1.0 { x } else { x * by };
        let offset = |place: usize| {
            bias.as_ref().map(|(bias, places)| scaled(zero.exactly(bias.get(places[place]).to()), beta))
        };
        let total = |(place, mut sum): (usize, Sum)| {
            offset(place).into_iter().for_each(|bias| sum.add(bias));
            sum.total(out.dtype)
        };
        let mut totals: Vec<Real> = sums(alpha).into_iter().enumerate().map(total).collect();
        // `alpha` may scale each term or their sum.
        for (place, sum) in (alpha != 1.0).then(|| sums(1.0)).into_iter().flatten().enumerate() {
            totals[place] =
                totals[place].rounded().or(sum.total(out.dtype) * alpha + offset(place).unwrap_or(zero));
        }
        totals.into()
    }

    fn backward(&self, call: &Call, out: &Meta, gradients: &mut Gradients) {
        let [left, right] = [0, 1].map(|i| gradients.saved(self.names[i]));
        let [to_left, to_right] = [0, 1].map(|i| gradients.leaf(self.names[i]));
        let (incoming, [alpha, beta]) =
            (gradients.incoming.clone(), ["alpha", "beta"].map(|name| factor(call, name).to::<f64>()));
        // `alpha` may come first or last.
        let pull = |g: Real, x: Real| if alpha == 1.0 { g * x } else { (g * alpha * x).or(g * x * alpha) };
        (self.terms)(call, out, &mut |term| {
            if let Some(i) = term.left {
                gradients.add(to_left, i, pull(incoming[term.place], right[term.right]));
                gradients.add(to_right, term.right, pull(incoming[term.place], left[i]));
            }
        });
        // The standard formula scales the finished sum, which may have overflowed.
        if alpha != 1.0 {
            let mut sums = [&left, &right].map(|factor| vec![Sum::default(); factor.len()]);
            (self.terms)(call, out, &mut |term| {
                if let Some(i) = term.left {
                    sums[0][i].add(incoming[term.place] * right[term.right]);
                    sums[1][term.right].add(incoming[term.place] * left[i]);
                }
            });
            for (leaf, sums) in [to_left, to_right].into_iter().zip(sums) {
                let totals = sums.iter().map(|sum| sum.total(out.dtype).stored(out.dtype)).enumerate();
                for (i, total) in totals.filter(|(_, total)| !total.is_finite()) {
                    gradients.add(leaf, i, total.exactly(0.0).or(total * alpha));
                }
            }
        }
        // A kernel may also multiply by padding or by the zeros between strides, and so give NaN for a factor that is not finite.
        if call.get("padding").is_some() {
            for (factor, leaf, count) in [(&left, to_right, right.len()), (&right, to_left, left.len())] {
                let spoils = factor.iter().find(|x| !x.is_finite());
                spoils.into_iter().for_each(|x| {
                    (0..count).for_each(|i| gradients.add(leaf, i, x.exactly(0.0).or(x.exactly(f64::NAN))))
                });
            }
        }
        if let Some((_, places)) = self.bias(call, out) {
            let leaf = gradients.leaf(self.names[2]);
            places
                .into_iter()
                .zip(incoming)
                .for_each(|(i, g)| gradients.add(leaf, i, if beta == 1.0 { g } else { g * beta }));
        }
    }
}

impl OpInfo {
    /// Gives it the reference and gradient of a sum of products.
    #[must_use]
    pub fn products<F>(self, products: Products<F>) -> OpInfo
    where
        F: Fn(&Call, &Meta, &mut dyn FnMut(Product)) + Copy + Send + Sync + 'static,
    {
        self.accumulates(Pattern::SmallInts)
            .reference(move |call, out| products.values(call, out))
            .gradient(products.names, move |call, out, gradients| products.backward(call, out, gradients))
    }
}
