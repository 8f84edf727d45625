//! What a rule can ask of a tensor.

use std::ops::{RangeBounds, RangeFrom, RangeFull, RangeInclusive};

use opconform_samples::{DType, DTypes, Meta, Pattern};
use smallvec::SmallVec;

/// Marks a size that depends on data that is not known. The other bits are its upper bound.
pub(crate) const OPEN: usize = 1 << 62;

/// The sizes that one dim, or one count, may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub(super) min: usize,
    pub(super) max: usize,
    pub(super) multiple: usize,
    pub(super) or_one: bool,
    pub(super) usual: Option<(usize, usize)>,
}

impl Size {
    /// Any size.
    pub const ANY: Size = Size { min: 0, max: usize::MAX, multiple: 1, or_one: false, usual: None };

    /// Only multiples of `factor`.
    #[must_use]
    pub fn multiple_of(self, factor: usize) -> Size {
        Size { multiple: factor, ..self }
    }

    /// Drawn from `range` when no hazard says otherwise.
    #[must_use]
    pub fn usually(self, range: RangeInclusive<usize>) -> Size {
        Size { usual: Some(range.into_inner()), ..self }
    }

    /// These sizes, or 1.
    #[must_use]
    pub fn or_one(self) -> Size {
        Size { or_one: true, ..self }
    }

    pub(super) fn allows(self, size: usize) -> bool {
        ((self.min..=self.max).contains(&size) && (self.multiple == 1 || size.is_multiple_of(self.multiple)))
            || (self.or_one && size == 1)
    }

    pub(super) fn is_free(self) -> bool {
        self.min < self.max
    }

    /// `size` if it is allowed, else a near one that is.
    pub(super) fn nearest(self, size: usize) -> usize {
        if self.allows(size) {
            size
        } else {
            size.min(self.max).max(self.min).next_multiple_of(self.multiple)
        }
    }

    pub(super) fn describe(self) -> String {
        let range = match (self.min, self.max) {
            (min, max) if min == max => format!("{min}"),
            (min, usize::MAX) => format!("at least {min}"),
            (min, max) => format!("{min} to {max}"),
        };
        let multiple =
            if self.multiple > 1 { format!(" and a multiple of {}", self.multiple) } else { String::new() };
        format!(
            "{range}{multiple}{}",
            if self.or_one && !(self.min..=self.max).contains(&1) { " or 1" } else { "" }
        )
    }
}

impl From<usize> for Size {
    fn from(size: usize) -> Size {
        if size >= OPEN { Size::ANY } else { (size..=size).into() }
    }
}

impl From<RangeInclusive<usize>> for Size {
    fn from(range: RangeInclusive<usize>) -> Size {
        Size { min: *range.start(), max: *range.end(), ..Size::ANY }
    }
}

impl From<RangeFrom<usize>> for Size {
    fn from(range: RangeFrom<usize>) -> Size {
        Size { min: range.start, ..Size::ANY }
    }
}

impl From<RangeFull> for Size {
    fn from(_: RangeFull) -> Size {
        Size::ANY
    }
}

/// What a tensor's elements mean, which decides the hazards that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Values, in the case's dtype.
    Data,
    /// Positions or counts.
    Index,
    /// Truth values.
    Mask,
}

/// The tensors that one argument accepts.
#[derive(Clone, Debug)]
pub struct Spec {
    pub(super) role: Role,
    pub(super) dtypes: DTypes,
    /// The aspects in which any other tensor is outside the record, as opposed to invalid.
    pub(super) uncovered: SmallVec<&'static str, 1>,
    pub(super) rank: (usize, usize),
    /// The last dims. Any before them are free.
    pub(super) sizes: SmallVec<Size, 6>,
    /// How many of `sizes`, from the first, broadcast.
    pub(super) broadcasts: Option<usize>,
    /// Bounds on each integer element.
    pub(super) range: Option<(i64, i64)>,
    pub(super) nonzero: bool,
    /// The allowed counts of true elements.
    pub(super) trues: Size,
    pub(super) pattern: Pattern,
}

impl Spec {
    /// Values of one of `dtypes`, in any shape.
    pub fn data(dtypes: impl Into<DTypes>) -> Spec {
        Spec {
            role: Role::Data,
            dtypes: dtypes.into(),
            uncovered: SmallVec::new(),
            rank: (0, usize::MAX),
            sizes: SmallVec::new(),
            broadcasts: None,
            range: None,
            nonzero: false,
            trues: Size::ANY,
            pattern: Pattern::Uniform,
        }
    }

    /// As [`data`](Self::data), where PyTorch may take other dtypes too, which the record does not cover.
    pub fn covering(dtypes: impl Into<DTypes>) -> Spec {
        Spec::data(dtypes).uncovered("dtype")
    }

    /// PyTorch may take another `"dtype"`, `"rank"`, `"size"` or `"range"` too, which the record does not cover.
    #[must_use]
    pub fn uncovered(mut self, aspect: &'static str) -> Spec {
        self.uncovered.push(aspect);
        self
    }

    /// Values of the same dtype and shape as `meta`.
    pub fn like(meta: &Meta) -> Spec {
        Spec::data(meta.dtype).shape(meta.shape.iter().copied())
    }

    /// Integers of any dtype, each within `range`.
    pub fn index(range: RangeInclusive<i64>) -> Spec {
        Spec { role: Role::Index, range: Some(range.into_inner()), ..Spec::data(DTypes::INTS) }
    }

    /// Bools.
    pub fn mask() -> Spec {
        Spec { role: Role::Mask, ..Spec::data(DType::Bool) }
    }

    /// With a rank in `range`.
    #[must_use]
    pub fn rank(self, range: impl RangeBounds<usize>) -> Spec {
        Spec { rank: limits(range), ..self }
    }

    /// With exactly these dims.
    #[must_use]
    pub fn shape(self, sizes: impl IntoIterator<Item = impl Into<Size>>) -> Spec {
        let spec = self.ending(sizes);
        Spec { rank: (spec.sizes.len(), spec.sizes.len()), ..spec }
    }

    /// With these as its last dims, after any that were stated before.
    #[must_use]
    pub fn ending(mut self, sizes: impl IntoIterator<Item = impl Into<Size>>) -> Spec {
        let before = self.sizes.len();
        self.sizes.extend(sizes.into_iter().map(Into::into));
        self.rank.0 = self.rank.0.max(self.sizes.len() - before);
        self
    }

    /// Of a shape that broadcasts with `shape`, in either direction.
    #[must_use]
    pub fn broadcasts_with(self, shape: &[usize]) -> Spec {
        let size =
            |&size: &usize| if size == 1 { Size::ANY.usually(1..=1) } else { Size::from(size).or_one() };
        Spec { sizes: shape.iter().map(size).collect(), broadcasts: Some(shape.len()), ..self }
    }

    /// Of a shape that expands to `shape`.
    #[must_use]
    pub fn broadcasts_to(self, shape: &[usize]) -> Spec {
        let sizes = shape.iter().map(|&size| Size::from(size).or_one()).collect();
        Spec { sizes, broadcasts: Some(shape.len()), rank: (0, shape.len()), ..self }
    }

    /// Drawn with no zero element, if `needed`. The rule itself requires `<argument>.zero` where a zero is invalid.
    #[must_use]
    pub fn nonzero(self, needed: bool) -> Spec {
        Spec { nonzero: needed, ..self }
    }

    /// With this many true elements.
    #[must_use]
    pub fn trues(self, count: impl Into<Size>) -> Spec {
        Spec { trues: count.into(), ..self }
    }

    /// Filled with `pattern` when no hazard says otherwise.
    #[must_use]
    pub fn usually(self, pattern: Pattern) -> Spec {
        Spec { pattern, ..self }
    }

    /// The sizes allowed for the dim that is `back` places before the last.
    pub(super) fn size(&self, back: usize) -> Size {
        self.sizes.iter().rev().nth(back).copied().unwrap_or(Size::ANY)
    }
}

/// The least and greatest member of `range`.
pub(super) fn limits(range: impl RangeBounds<usize>) -> (usize, usize) {
    use std::ops::Bound::*;
    let min = if let Included(&min) = range.start_bound() { min } else { 0 };
    match range.end_bound() {
        Included(&max) => (min, max),
        Excluded(&end) => (min, end - 1),
        Unbounded => (min, usize::MAX),
    }
}
