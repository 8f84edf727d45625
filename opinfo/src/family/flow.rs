//! Operators that only move or select elements. Saying where each one comes from gives the values,
//! the other right answers and the gradient.

use opconform_samples::{Call, Meta, Number, Tensor, shape};

use super::tensor_of;
use crate::{Gradients, Leaf, OpInfo, Real, Sum, Values};

/// Where each element of a result comes from.
///
/// Sources are positions in the *pool*: the elements of the named arguments, one argument after another.
#[derive(Clone, Debug)]
pub struct Flow {
    picks: Vec<usize>,
    /// Further sources, as (place in the result, source), sorted by place.
    extra: Vec<(usize, usize)>,
    meaning: Extra,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Extra {
    /// Any one of them replaces the pick.
    Overwrites,
    /// They are added to the pick.
    Adds,
    /// They equal the pick.
    Ties,
}

/// Which end of the order a selection takes. NaN wins at either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Extreme {
    Greatest,
    Least,
}

impl Extreme {
    /// A key for each element, such that the greatest key wins and ties have equal keys.
    pub fn keys(self, tensor: &Tensor) -> Vec<i64> {
        let flip = if self == Extreme::Least { -1 } else { 0 };
        if !tensor.dtype().is_float() {
            return tensor.to::<i64>().iter().map(|i| i ^ flip).collect();
        }
        let key = |x: &f64| {
            if x.is_nan() {
                i64::MAX
            } else {
                (x.abs().to_bits() as i64 * if *x < 0.0 { -1 } else { 1 }) ^ flip
            }
        };
        tensor.to::<f64>().iter().map(key).collect()
    }
}

impl Flow {
    /// A pick that stands for the least value of the dtype: the maximum of nothing.
    const NOTHING: usize = usize::MAX;

    /// A pick that stands for zero.
    pub const ZERO: usize = usize::MAX - 1;

    /// Each element is the one at its pick.
    pub fn picks(picks: Vec<usize>) -> Flow {
        Flow { picks, extra: Vec::new(), meaning: Extra::Overwrites }
    }

    /// The elements of a strided view of the pool.
    pub fn strided(shape: &[usize], strides: &[usize], offset: usize) -> Flow {
        Flow::picks(shape::positions(shape, strides, offset))
    }

    /// The first argument as it is.
    pub fn identity(out: &Meta) -> Flow {
        Flow::picks((0..out.numel()).collect())
    }

    /// These picks, with each (place, source) then written over them or added to them.
    #[must_use]
    pub fn writing(self, writes: impl IntoIterator<Item = (usize, usize)>, accumulate: bool) -> Flow {
        let mut extra: Vec<_> = writes.into_iter().collect();
        extra.sort_by_key(|&(place, _)| place);
        Flow { extra, meaning: if accumulate { Extra::Adds } else { Extra::Overwrites }, ..self }
    }

    /// For each group of sources, the first with the greatest key.
    pub fn winners<G: IntoIterator<Item = usize>>(keys: &[i64], groups: impl IntoIterator<Item = G>) -> Flow {
        let mut flow = Flow { meaning: Extra::Ties, ..Flow::picks(Vec::new()) };
        for (place, group) in groups.into_iter().enumerate() {
            let (mut best, before) = (Flow::NOTHING, flow.extra.len());
            for source in group {
                if best == Flow::NOTHING || keys[source] > keys[best] {
                    best = source;
                    flow.extra.truncate(before);
                } else if keys[source] == keys[best] {
                    flow.extra.push((place, source));
                }
            }
            flow.picks.push(best);
        }
        flow
    }

    /// For each element of the result: its place, its pick and its further sources.
    pub fn sources(
        &self,
    ) -> impl Iterator<Item = (usize, usize, impl ExactSizeIterator<Item = usize> + Clone)> {
        let mut rest = &self.extra[..];
        self.picks.iter().enumerate().map(move |(place, &pick)| {
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|(at, _)| *at == place).count());
            (place, pick, own.iter().map(|&(_, source)| source))
        })
    }

    /// The right values of the result.
    pub fn values(&self, pool: &Tensor, out: &Meta) -> Values {
        if self.picks.contains(&Flow::ZERO) {
            let picks =
                self.picks.iter().map(|&pick| if pick == Flow::ZERO { pool.numel() } else { pick }).collect();
            let zero = Tensor::full(pool.dtype(), &[], Number::Int(0));
            return Flow { picks, extra: self.extra.clone(), ..*self }
                .values(&Tensor::join(pool.dtype(), &[pool.clone(), zero]), out);
        }
        let mut others = Vec::new();
        let tensor = match self.meaning {
            Extra::Adds if out.dtype.is_float() => {
                let pool = pool.to::<f64>();
                let term = |source: usize| Real::new(pool[source], out.dtype);
                return self
                    .sources()
                    .map(|(_, pick, more)| Sum::of([pick].into_iter().chain(more).map(term), out.dtype))
                    .collect::<Vec<_>>()
                    .into();
            }
            Extra::Adds => {
                let pool = pool.to::<i64>();
                let sums = self.sources().map(|(_, pick, more)| {
                    more.fold(pool[pick], |sum, source| sum.wrapping_add(pool[source]))
                });
                Tensor::new(&out.shape, sums.collect()).cast(out.dtype)
            }
            Extra::Overwrites if self.extra.is_empty() => pool.take(&self.picks, &out.shape),
            Extra::Overwrites => {
                let mut picks = self.picks.clone();
                self.extra.iter().for_each(|&(place, source)| picks[place] = source);
                others.extend(
                    self.extra
                        .iter()
                        .filter(|&&(place, source)| picks[place] != source)
                        .map(|&(place, source)| (place, Some(pool.get(source)))),
                );
                pool.take(&picks, &out.shape)
            }
            Extra::Ties if self.picks.contains(&Flow::NOTHING) => {
                let least = if out.dtype.is_float() {
                    Number::Float(f64::NEG_INFINITY)
                } else {
                    Number::Int(out.dtype.int_range().0)
                };
                Tensor::from_fn(out.dtype, &out.shape, |i| {
                    if self.picks[i] == Flow::NOTHING { least } else { pool.get(self.picks[i]) }
                })
            }
            Extra::Ties => pool.take(&self.picks, &out.shape),
        };
        if self.meaning == Extra::Ties && out.dtype.is_float() {
            // Ties are equal as numbers, so only a zero can differ.
            others.extend(
                self.extra
                    .iter()
                    .map(|&(place, source)| (place, pool.get(source)))
                    .filter(|(_, x)| *x == Number::Float(0.0))
                    .map(|(place, x)| (place, Some(x))),
            );
        }
        Values::Exact(tensor, others)
    }

    /// Sends the incoming gradient back to the arguments `names` of the pool.
    pub fn backward(&self, call: &Call, names: &[&str], gradients: &mut Gradients) {
        let (origins, nowhere) = (Flow::origins(call, names, gradients), (gradients.leaf(""), 0));
        for (place, pick, more) in self.sources().filter(|&(_, pick, _)| pick != Flow::NOTHING) {
            let (incoming, count) = (gradients.incoming[place], more.len());
            let all =
                [pick].into_iter().chain(more).map(|source| origins.get(source).copied().unwrap_or(nowhere));
            match self.meaning {
                Extra::Ties if count > 0 => gradients.share(&all.collect::<Vec<_>>(), incoming),
                // PyTorch documents the gradient of a contested write as undefined.
                Extra::Overwrites if count > 1 => {
                    all.skip(1).for_each(|(leaf, i)| gradients.add(leaf, i, incoming.or_zero()))
                }
                Extra::Overwrites if count == 1 => {
                    all.skip(1).for_each(|(leaf, i)| gradients.add(leaf, i, incoming))
                }
                _ => all.for_each(|(leaf, i)| gradients.add(leaf, i, incoming)),
            }
        }
    }

    /// Where the gradient of each element of the pool `names` goes.
    pub fn origins(call: &Call, names: &[&str], gradients: &Gradients) -> Vec<(Leaf, usize)> {
        let mut origins = Vec::new();
        for name in names {
            let mut leaves = gradients.leaves(name);
            for item in call.arg(name).items() {
                let leaf = leaves.next().unwrap_or(gradients.leaf(""));
                origins.extend((0..tensor_of(item).map_or(0, |tensor| tensor.numel())).map(|i| (leaf, i)));
            }
        }
        origins
    }

    /// The elements of the arguments `names`, in the result's dtype.
    pub fn pool(call: &Call, names: &[&str], out: &Meta) -> Tensor {
        Tensor::join(
            out.dtype,
            &names.iter().flat_map(|name| call.arg(name).items()).filter_map(tensor_of).collect::<Vec<_>>(),
        )
    }

    /// The sources that broadcast the argument `name` of the pool `names` to the result's shape.
    pub fn broadcast(call: &Call, names: &[&str], name: &str, shape: &[usize]) -> Vec<usize> {
        let tensor = |name: &str| tensor_of(call.arg(name));
        let start = names
            .iter()
            .take_while(|&&other| other != name)
            .filter_map(|other| tensor(other))
            .map(|before| before.numel())
            .sum();
        tensor(name).map_or_else(Vec::new, |own| {
            shape::positions(shape, &shape::broadcast_strides(own.shape(), shape), start)
        })
    }
}

impl OpInfo {
    /// Gives it the reference and gradient of a result whose elements come from the arguments `names`.
    #[must_use]
    pub fn moves(
        self,
        names: &'static [&'static str],
        flow: impl Fn(&Call, &Meta) -> Flow + Copy + Send + Sync + 'static,
    ) -> OpInfo {
        self.reference(move |call, out| flow(call, out).values(&Flow::pool(call, names, out), out))
            .gradient(names, move |call, out, gradients| flow(call, out).backward(call, names, gradients))
    }
}
