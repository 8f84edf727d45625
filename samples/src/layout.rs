//! How an operand lies in memory, and the view steps that build it.

use serde::{Deserialize, Serialize};

use crate::{DType, Number, Shape, Tensor, shape};

bitflags::bitflags! {
    /// The ways in which an operand differs from a fresh contiguous tensor. They combine freely and
    /// do not name sizes, so a layout survives a change of shape.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Layout: u16 {
        /// It starts some way into its storage.
        const OFFSET = 1;
        /// Its last two dims are swapped in memory.
        const TRANSPOSED = 1 << 1;
        /// Its first dim is innermost in memory.
        const PERMUTED = 1 << 2;
        /// Its second dim is innermost in memory.
        const CHANNELS_LAST = 1 << 3;
        /// Its innermost dim is part of a longer one.
        const SLICED = 1 << 4;
        /// Its second innermost dim is part of a longer one, as in a key-value cache.
        const SLICED_ROWS = 1 << 5;
        /// It takes every second element of its innermost dim.
        const STEPPED = 1 << 6;
        /// Its first dim has stride 0.
        const EXPANDED = 1 << 7;
        /// Its last dim has stride 0.
        const EXPANDED_LAST = 1 << 8;
        /// It stays on the host while the other operands are on a device.
        const ON_HOST = 1 << 9;
        /// The caller keeps no handle to it, so a library may reuse its buffer.
        const GIVEN = 1 << 10;
        /// It is the very tensor passed as the first data operand.
        const ALIASED = 1 << 11;
    }
}

const NAMES: [&str; 12] = [
    "offset",
    "transposed",
    "permuted",
    "channels_last",
    "sliced",
    "sliced_rows",
    "stepped",
    "expanded",
    "expanded_last",
    "on_host",
    "given",
    "aliased",
];

/// One view of the tensor before it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    Narrow {
        dim: usize,
        start: usize,
        length: usize,
    },
    /// Only ever applied to a contiguous tensor.
    Reshape(Shape),
    Squeeze(usize),
    Permute(Shape),
    Expand(Shape),
}

/// A layout worked out for one shape: view steps over padded storage, and where they lead.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The shape of the tensor to upload.
    pub storage: Shape,
    /// The views to take of it, in order.
    pub steps: Vec<Step>,
    /// The shape of the last view.
    pub shape: Shape,
    /// Its strides, in elements.
    pub strides: Shape,
    /// Where it starts in the storage.
    pub offset: usize,
}

impl Layout {
    /// The traits that change strides or offset.
    pub const VIEWS: Layout = Layout::from_bits_retain((1 << 9) - 1);
    /// The traits under which elements share memory.
    pub const OVERLAPS: Layout = Layout::EXPANDED.union(Layout::EXPANDED_LAST);

    /// The name of each trait that is set.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.iter().map(|flag| NAMES[flag.bits().trailing_zeros() as usize])
    }

    /// The trait of this name.
    pub fn named(name: &str) -> Result<Layout, String> {
        let bit = NAMES.iter().position(|&known| known == name);
        bit.map(|bit| Layout::from_bits_retain(1 << bit)).ok_or_else(|| crate::unknown("layout", name, NAMES))
    }

    /// The least rank at which every trait means something.
    pub fn min_rank(self) -> usize {
        let needs = |rank, traits: Layout| if self.intersects(traits) { rank } else { 0 };
        needs(3, Layout::PERMUTED | Layout::CHANNELS_LAST | Layout::SLICED_ROWS)
            .max(needs(2, Layout::TRANSPOSED | Layout::SLICED | Layout::EXPANDED_LAST))
            .max(needs(1, Layout::STEPPED | Layout::EXPANDED))
    }

    /// Without the traits that mean nothing for `shape`.
    pub fn fitted(self, shape: &[usize]) -> Layout {
        let repeats = |size: Option<&usize>| size.is_some_and(|&size| size > 1);
        let fits = |flag: &Layout| match *flag {
            Layout::EXPANDED => repeats(shape.first()),
            Layout::EXPANDED_LAST => shape.len() > 1 && repeats(shape.last()),
            _ => flag.min_rank() <= shape.len(),
        };
        self.iter().filter(fits).collect()
    }

    /// The simplest layout with these strides, if any has them.
    pub fn with_strides(shape: &[usize], strides: &[usize]) -> Option<Layout> {
        let mut all: Vec<Layout> =
            (0..=Layout::VIEWS.bits()).step_by(2).map(Layout::from_bits_retain).collect();
        all.sort_by_key(|layout| layout.bits().count_ones());
        all.into_iter().find(|layout| shape::same_strides(shape, &layout.recipe(shape).strides, strides))
    }

    /// `shape` with each stride-0 dim reduced to the one slice that is stored.
    fn stored(self, shape: &[usize]) -> Shape {
        let (layout, mut stored) = (self.fitted(shape), Shape::from(shape));
        if layout.contains(Layout::EXPANDED) {
            stored[0] = 1;
        }
        if layout.contains(Layout::EXPANDED_LAST) {
            stored[shape.len() - 1] = 1;
        }
        stored
    }

    /// `tensor` with its first slice repeated along each stride-0 dim, so that the layout can hold it.
    pub fn conform(self, tensor: &Tensor) -> Tensor {
        if !self.intersects(Layout::OVERLAPS) {
            return tensor.clone();
        }
        let (shape, stored) = (tensor.shape(), self.stored(tensor.shape()));
        tensor.take(&shape::positions(&stored, &shape::strides(shape), 0), &stored).expand(shape)
    }

    /// How to build a tensor of `shape` in this layout.
    pub fn recipe(self, shape: &[usize]) -> Recipe {
        let (layout, rank) = (self.fitted(shape), shape.len());
        if !layout.intersects(Layout::VIEWS) {
            return Recipe {
                storage: shape.into(),
                steps: vec![],
                shape: shape.into(),
                strides: shape::strides(shape),
                offset: 0,
            };
        }
        // The logical dim at each place in memory, outermost first.
        let mut order: Shape = (0..rank).collect();
        if layout.contains(Layout::TRANSPOSED) {
            order.swap(rank - 2, rank - 1);
        }
        if layout.contains(Layout::PERMUTED) {
            order.rotate_left(1);
        }
        if layout.contains(Layout::CHANNELS_LAST) {
            order[1..].rotate_left(1);
        }
        let stored = layout.stored(shape);
        let mut padded: Shape = order.iter().map(|&dim| stored[dim]).collect();
        let mut cuts = Vec::new();
        let mut cut = |padded: &mut Shape, dim: usize, start, extra| {
            cuts.push((dim, start, padded[dim]));
            padded[dim] += extra;
        };
        if layout.contains(Layout::SLICED) {
            cut(&mut padded, rank - 1, 1, 3);
        }
        if layout.contains(Layout::SLICED_ROWS) {
            cut(&mut padded, rank - 2, 0, 2);
        }
        if layout.contains(Layout::STEPPED) {
            padded.push(1);
            cut(&mut padded, rank, 0, 1);
        }

        let (mut storage, mut offset, mut steps) = (padded.clone(), 0, Vec::new());
        if layout.contains(Layout::OFFSET) {
            // An odd offset also misaligns vector loads.
            let length = shape::numel(&padded);
            (storage, offset) = (Shape::from([length.saturating_add(5)]), 3);
            steps.extend([Step::Narrow { dim: 0, start: offset, length }, Step::Reshape(padded.clone())]);
        }
        let in_memory = shape::strides(&padded);
        for (dim, start, length) in cuts {
            offset += start * in_memory[dim];
            steps.push(Step::Narrow { dim, start, length });
        }
        if layout.contains(Layout::STEPPED) {
            steps.push(Step::Squeeze(rank));
        }
        let mut places = order.clone();
        order.iter().enumerate().for_each(|(place, &dim)| places[dim] = place);
        let strides =
            (0..rank).map(|dim| if stored[dim] == shape[dim] { in_memory[places[dim]] } else { 0 }).collect();
        if !places.is_sorted() {
            steps.push(Step::Permute(places));
        }
        if *stored != *shape {
            steps.push(Step::Expand(shape.into()));
        }
        Recipe { storage, steps, shape: shape.into(), strides, offset }
    }
}

impl Recipe {
    /// Where each element of the view lies in the storage.
    pub fn positions(&self) -> Vec<usize> {
        shape::positions(&self.shape, &self.strides, self.offset)
    }

    /// The tensor to upload: `tensor`'s elements in their places and poison everywhere else.
    pub fn storage_for(&self, tensor: &Tensor) -> Tensor {
        if self.steps.is_empty() {
            return tensor.clone();
        }
        Tensor::junk(tensor.dtype(), &self.storage).put(&self.positions(), tensor)
    }
}

impl Tensor {
    /// Values that spoil any result they reach. NaN alone would not: `max` may drop it.
    pub fn junk(dtype: DType, shape: &[usize]) -> Tensor {
        if dtype.is_float() {
            let huge = dtype.max_value() / 2.0;
            Tensor::from_fn(dtype, shape, |i| Number::Float([f64::NAN, huge, -huge][i % 3]))
        } else {
            let (low, high) = dtype.int_range();
            Tensor::from_fn(dtype, shape, |i| Number::Int([high - high / 3, low / 2, high - high / 5][i % 3]))
        }
    }
}
