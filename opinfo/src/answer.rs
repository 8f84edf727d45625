//! What a reference gives: for each output, the set of right results.

use std::ops::Range;

use opconform_samples::{DType, Meta, Number, Tensor};
use smallvec::SmallVec;

use crate::Real;

/// How many bounds are in memory at once for an output that computes them on demand.
const CHUNK: usize = 256;

type Stream = Box<dyn Fn(usize, &mut [Real]) + Sync>;
type Relation = Box<dyn Fn(&[Tensor]) -> Result<(), Broken>>;

/// The right values of one output.
pub enum Values {
    /// These, bit for bit, except that any NaN equals any NaN. The list, sorted by position, gives
    /// other right values; `None` allows any.
    Exact(Tensor, Vec<(usize, Option<Number>)>),
    /// A bound for each element.
    Bounded(Vec<Real>),
    /// Bounds that are computed on demand: it fills a slice with those from a position on.
    Streamed(Stream),
    /// Anything of the right shape and dtype.
    Unspecified,
}

impl From<Tensor> for Values {
    fn from(tensor: Tensor) -> Values {
        Values::Exact(tensor, Vec::new())
    }
}

impl From<Vec<Real>> for Values {
    fn from(bounds: Vec<Real>) -> Values {
        Values::Bounded(bounds)
    }
}

impl Values {
    /// Passes the bounds of the elements at `places` to `visit`, a run at a time with its start.
    pub fn bounds(&self, places: Range<usize>, mut visit: impl FnMut(usize, &[Real])) {
        match self {
            Values::Bounded(bounds) => visit(places.start, &bounds[places]),
            Values::Streamed(stream) => {
                let mut buffer = vec![Real::new(0.0, DType::F64); CHUNK.min(places.len())];
                for start in places.clone().step_by(CHUNK) {
                    let run = &mut buffer[..CHUNK.min(places.end - start)];
                    stream(start, run);
                    visit(start, run);
                }
            }
            _ => {}
        }
    }

    /// One right result: the reference's own.
    pub fn tensor(&self, meta: &Meta) -> Tensor {
        match self {
            Values::Exact(tensor, _) => tensor.clone(),
            Values::Unspecified => Tensor::full(meta.dtype, &meta.shape, Number::Int(0)),
            _ => {
                let mut values = Vec::with_capacity(meta.numel());
                self.bounds(0..meta.numel(), |_, run| {
                    values.extend(run.iter().map(|real| meta.dtype.round(real.value)))
                });
                Tensor::new(&meta.shape, values).cast(meta.dtype)
            }
        }
    }

    /// The right values once a result of `from` has been converted to `to`.
    pub(crate) fn cast(self, from: &Meta, to: DType) -> Values {
        let mut bounds = Vec::new();
        match self {
            _ if from.dtype == to => return self,
            // The result may skip the rounding to `from`.
            Values::Exact(tensor, _) if to.is_float() && from.dtype.is_float() => {
                bounds.extend(
                    tensor
                        .to::<f64>()
                        .iter()
                        .map(|&x| Real::stepwise(x, from.dtype).rounded().stored(DType::F32)),
                );
            }
            Values::Exact(tensor, others) => {
                return Values::Exact(
                    tensor.cast(to),
                    others.into_iter().map(|(i, other)| (i, other.map(|x| x.cast(to)))).collect(),
                );
            }
            Values::Unspecified => return self,
            _ => self.bounds(0..from.numel(), |_, run| {
                bounds.extend(run.iter().map(|real| real.stored(from.dtype).stored(DType::F32)))
            }),
        }
        bounds.into()
    }
}

/// How results break a condition between their elements.
#[derive(Clone, Debug)]
pub struct Broken {
    /// What does not hold.
    pub message: String,
    /// Where that is a sum: its terms as (output, position), and what they must come to.
    pub sum: Option<(Vec<(usize, usize)>, Real)>,
}

impl From<&str> for Broken {
    fn from(message: &str) -> Broken {
        Broken { message: message.into(), sum: None }
    }
}

/// The right results of a call.
pub struct Answer {
    /// The values of each output.
    pub outputs: SmallVec<Values, 2>,
    /// What must hold between elements, where they cannot be judged one by one. It says what does not.
    pub relation: Option<Relation>,
}

impl Answer {
    /// The answer with one more output.
    #[must_use]
    pub fn and(mut self, values: impl Into<Values>) -> Answer {
        self.outputs.push(values.into());
        self
    }

    /// The answer with a condition on all the outputs together.
    #[must_use]
    pub fn such_that(self, relation: impl Fn(&[Tensor]) -> Result<(), Broken> + 'static) -> Answer {
        Answer { relation: Some(Box::new(relation)), ..self }
    }
}

impl<V: Into<Values>> From<V> for Answer {
    fn from(values: V) -> Answer {
        Answer::from_iter([values.into()])
    }
}

impl FromIterator<Values> for Answer {
    fn from_iter<I: IntoIterator<Item = Values>>(outputs: I) -> Answer {
        Answer { outputs: outputs.into_iter().collect(), relation: None }
    }
}
