//! Windows over an image of any number of dims: convolution, pooling and resampling.

use opconform_samples::{Call, Shape};

use crate::{Rule, Size, Spec};

/// An element under a window, or `None` in the padding, and its weight.
pub type Tap<W = ()> = (Option<usize>, W);

/// The windows along one dim: its size, and the taps of each window.
pub type Axis<W = ()> = (usize, Vec<Vec<Tap<W>>>);

/// Every window over a plane, in row-major order, from those along each of its dims.
pub fn windows<W: Copy>(
    axes: impl IntoIterator<Item = Axis<W>>,
    times: impl Fn(W, W) -> W,
) -> Vec<Vec<Tap<W>>> {
    let cross = |(_, outer): Axis<W>, (size, inner): Axis<W>| {
        let window = |(outer, inner): (&Vec<Tap<W>>, &Vec<Tap<W>>)| {
            let tap = |&(i, a): &Tap<W>, &(j, b): &Tap<W>| (i.zip(j).map(|(i, j)| i * size + j), times(a, b));
            outer.iter().flat_map(|a| inner.iter().map(move |b| tap(a, b))).collect()
        };
        (size, outer.iter().flat_map(|a| inner.iter().map(move |b| (a, b))).map(window).collect())
    };
    axes.into_iter().reduce(cross).map_or_else(Vec::new, |(_, windows)| windows)
}

/// A window's travel along one dim.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Slide {
    pub size: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the first element.
    pub before: usize,
}

impl Slide {
    /// How many elements a window reaches over.
    pub fn span(self) -> usize {
        self.dilation.saturating_mul(self.kernel - 1).saturating_add(1)
    }

    /// How many windows fit. With `ceil`, a last one may be partial if it starts before the trailing padding.
    pub fn count(self, ceil: bool) -> usize {
        let room =
            (self.size + 2 * self.before + if ceil { self.stride - 1 } else { 0 }).checked_sub(self.span());
        let count = room.map_or(0, |room| room / self.stride + 1);
        count - usize::from(ceil && count > 0 && (count - 1) * self.stride >= self.size + self.before)
    }

    /// For each tap of the `at`th window, the element under it.
    pub fn taps(self, at: usize) -> impl Iterator<Item = Option<usize>> + Clone {
        (0..self.kernel).map(move |tap| {
            (at * self.stride + tap * self.dilation).checked_sub(self.before).filter(|&i| i < self.size)
        })
    }

    /// The first `count` windows.
    pub fn axis(self, count: usize) -> Axis {
        (self.size, (0..count).map(|at| self.taps(at).map(|tap| (tap, ())).collect()).collect())
    }

    /// Along each of `sizes`, by the call's `stride`, `dilation` and `padding`.
    pub fn each(call: &Call, sizes: &[usize], kernel: &[usize]) -> Vec<Slide> {
        let [stride, dilation, padding] =
            ["stride", "dilation", "padding"].map(|name| per_dim(call, name, sizes.len()));
        let slide = |dim: usize| {
            let (stride, dilation) =
                (stride.get(dim).unwrap_or(&kernel[dim]), dilation.get(dim).unwrap_or(&1));
            let slide = Slide {
                size: sizes[dim],
                kernel: kernel[dim],
                stride: *stride,
                dilation: *dilation,
                before: 0,
            };
            let same = if call.text("padding") == "same" { (slide.span() - 1) / 2 } else { 0 };
            Slide { before: padding.get(dim).copied().unwrap_or(same), ..slide }
        };
        (0..sizes.len()).map(slide).collect()
    }

    /// Every window over a plane, where `counts` says how many there are along each dim.
    pub fn windows(slides: &[Slide], counts: &[usize]) -> Vec<Vec<Tap>> {
        windows(slides.iter().zip(counts).map(|(slide, &count)| slide.axis(count)), |(), ()| ())
    }
}

/// An argument with one integer for each of `dims` dims or one for all. Empty if it has none.
pub fn per_dim(call: &Call, name: &str, dims: usize) -> Shape {
    call.ints(name).cycle().take(dims).map(|size| size.min(Rule::HUGE) as usize).collect()
}

/// The last `dims` of `shape`.
pub fn sides(shape: &[usize], dims: usize) -> &[usize] {
    &shape[shape.len() - dims..]
}

impl Spec {
    /// With `channels` and then `dims` sides that are not empty, after a batch dim that may be left out.
    #[must_use]
    pub fn image(self, channels: Size, dims: usize) -> Spec {
        let (side, usual) = if dims == 3 { (3..=5, 2..=3) } else { (4..=9, 2..=4) };
        let sides = std::iter::repeat_n(Size::from(1..).usually(side), dims);
        self.rank(dims + 1..=dims + 2).ending([channels.usually(usual)].into_iter().chain(sides))
    }
}
