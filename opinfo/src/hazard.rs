//! The single traits that a generated case can be asked to have.

use std::fmt;

use opconform_samples::{DType, Layout, Pattern};

use crate::Constraint;

/// One way in which a drawn call departs from the plainest one.
///
/// A hazard names its argument, or `"all"` for every data operand. It counts dims from the last, so
/// that it means the same at every rank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    /// The first tensor has this rank.
    Rank(usize),
    /// A later tensor is 0-d.
    ZeroD(&'static str),
    /// The free sizes are chosen this way.
    Sizes(Sizes),
    /// One dim of a tensor, or one count, has this size.
    Size(&'static str, usize, usize),
    /// The operator works along this dim.
    Along(usize),
    /// Dims are written as negative numbers.
    NegativeDims,
    /// An operand broadcasts.
    Broadcast(&'static str, Side),
    /// An operand has this layout.
    Layout(&'static str, Layout),
    /// An operand holds this kind of data.
    Values(&'static str, Pattern),
    /// An argument has this dtype, whatever the case's.
    DType(&'static str, DType),
    /// An argument takes its other form: given where it is usually left out, or the reverse.
    Toggle(&'static str),
    /// Every optional argument is drawn at random.
    Params,
    /// The call breaks this constraint.
    Break(Constraint),
    /// Another draw of the same kind.
    Draw(usize),
}

/// A way to choose sizes. Without one, they are small and all different.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizes {
    /// All 1.
    Ones,
    /// Every other one is 1.
    SomeOnes,
    /// All the same.
    Equal,
    /// Past a vector's or tile's width in several dims at once.
    Medium,
    /// Anything small, 0 and 1 included, at any rank and with any broadcasting.
    Any,
}

/// How an operand differs from the shape that it broadcasts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Its last dim is 1.
    Inner,
    /// Its first dim is 1.
    Outer,
    /// It lacks the first dim.
    Fewer,
    /// It is 0-d.
    ZeroD,
    /// It has one more leading dim.
    More,
    /// It is larger where the other is 1.
    Grows,
    /// Each is larger where the other is 1.
    Both,
    /// It is empty where the other is 1.
    Empties,
}

impl Sizes {
    pub(crate) const ALL: [Sizes; 5] =
        [Sizes::Ones, Sizes::SomeOnes, Sizes::Equal, Sizes::Medium, Sizes::Any];

    /// The name used in ids.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Sizes::Ones => "ones",
            Sizes::SomeOnes => "some_ones",
            Sizes::Equal => "equal",
            Sizes::Medium => "medium",
            Sizes::Any => "any",
        }
    }
}

impl Side {
    pub(crate) const ALL: [Side; 8] = [
        Side::Inner,
        Side::Outer,
        Side::Fewer,
        Side::ZeroD,
        Side::More,
        Side::Grows,
        Side::Both,
        Side::Empties,
    ];

    /// The name used in ids.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Side::Inner => "inner",
            Side::Outer => "outer",
            Side::Fewer => "fewer",
            Side::ZeroD => "0d",
            Side::More => "more",
            Side::Grows => "grows",
            Side::Both => "both",
            Side::Empties => "empties",
        }
    }

    /// Whether the shape that it broadcasts against needs a dim of size 1.
    pub(crate) fn needs_ones(self) -> bool {
        matches!(self, Side::Grows | Side::Both | Side::Empties)
    }
}

impl Hazard {
    /// Whether both decide the same thing, so that only one can hold.
    pub(crate) fn clashes(&self, other: &Hazard) -> bool {
        let overlap = self.arg() == other.arg() || self.arg() == Some("all") || other.arg() == Some("all");
        match (self, other) {
            (Hazard::Toggle(a), Hazard::Toggle(b)) => a == b,
            (Hazard::Along(_), Hazard::Toggle("dim")) | (Hazard::Toggle("dim"), Hazard::Along(_)) => true,
            (Hazard::Size(_, a, m), Hazard::Size(_, b, n)) => (overlap && a == b) || m.min(n) > &64,
            _ => overlap && std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// The argument that it is about.
    pub(crate) fn arg(&self) -> Option<&'static str> {
        match *self {
            Hazard::ZeroD(arg)
            | Hazard::Size(arg, ..)
            | Hazard::Broadcast(arg, _)
            | Hazard::Layout(arg, _)
            | Hazard::Values(arg, _)
            | Hazard::DType(arg, _) => Some(arg),
            Hazard::Break(constraint) => Some(constraint.arg),
            _ => None,
        }
    }
}

/// The hazard's part of a case id, which [`Plan::find`](crate::Plan::find) parses.
impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Hazard::Rank(rank) => write!(f, "rank{rank}"),
            Hazard::Sizes(sizes) => write!(f, "sizes.{}", sizes.name()),
            Hazard::Size(arg, dim, size) => write!(f, "{arg}.dim-{}.{size}", dim + 1),
            Hazard::Along(dim) => write!(f, "along-{}", dim + 1),
            Hazard::ZeroD(arg) => write!(f, "{arg}.0d"),
            Hazard::NegativeDims => f.write_str("negative_dims"),
            Hazard::Broadcast(arg, side) => write!(f, "{arg}.broadcast_{}", side.name()),
            Hazard::Layout(arg, layout) => {
                f.write_str(arg)?;
                layout.names().try_for_each(|name| write!(f, ".{name}"))
            }
            Hazard::Values(arg, pattern) => write!(f, "{arg}.{}", pattern.name()),
            Hazard::DType(arg, dtype) => write!(f, "{arg}.{dtype}"),
            Hazard::Toggle(arg) => write!(f, "vary.{arg}"),
            Hazard::Params => f.write_str("params"),
            Hazard::Break(constraint) => write!(f, "bad.{constraint}"),
            Hazard::Draw(n) => write!(f, "draw{n}"),
        }
    }
}
