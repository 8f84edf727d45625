//! The axes on which kernels break, each laid out for one operator from what its rule reveals.

use opconform_samples::{DType, Layout, Pattern};

use crate::{Constraint, Hazard, Hazard::*, OpInfo, Param, Role, Side, Sizes, Tier};

/// Vector, warp, block and grid limits.
const THRESHOLDS: [usize; 12] = [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 65536];
/// Just past several limits at once, and so also leaving a tail.
const QUICK_SIZES: [usize; 6] = [17, 64, 67, 259, 1027, 4099];
/// Past what a 16-bit count or a grid's second dim holds.
const LONGEST: usize = 65539;
/// Past the integers of an f32, and past a 32-bit index.
const STRESS_SIZES: [usize; 2] = [(1 << 24) + 3, (1 << 31) + 3];
/// The highest rank that a hazard asks for.
pub(crate) const MAX_RANK: usize = 6;

/// The hazards of one case.
pub(crate) type Entry = Vec<Hazard>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Shape,
    Empty,
    Broadcast,
    Layout,
    Size,
    Values,
    /// Values that only show their effect in a long run.
    Runs,
    Dtype,
    Params,
    State,
    Error,
}

pub(crate) struct Axis {
    pub kind: Kind,
    pub entries: Vec<Entry>,
}

/// The longest dim that an entry asks for.
pub(crate) fn longest(entry: &[Hazard]) -> usize {
    entry.iter().map(|hazard| if let Size(_, _, size) = hazard { *size } else { 0 }).max().unwrap_or(0)
}

/// Each view trait on its own, then the common combinations.
pub(crate) fn layouts() -> impl Iterator<Item = Layout> {
    let combined = [
        Layout::OFFSET | Layout::TRANSPOSED,
        Layout::TRANSPOSED | Layout::SLICED,
        Layout::OFFSET | Layout::EXPANDED,
        Layout::OVERLAPS,
    ];
    Layout::VIEWS.iter().chain(combined)
}

fn with(entry: &[Hazard], more: impl IntoIterator<Item = Hazard>) -> Entry {
    entry.iter().copied().chain(more).collect()
}

impl OpInfo {
    fn operands(&self, role: Option<Role>) -> impl Iterator<Item = &Param> + Clone {
        self.params()
            .iter()
            .filter(move |param| role.map_or(!param.roles.is_empty(), |role| param.roles.contains(&role)))
    }

    /// Each operand by name, then `"all"` if there are several.
    fn targets(&self, role: Option<Role>) -> Vec<&'static str> {
        let several = self.operands(Some(Role::Data)).count() > 1;
        self.operands(role).map(|param| param.name).chain(several.then_some("all")).collect()
    }

    /// The ways to say where the operator works: along the last dim, the one before, or everywhere.
    fn directions(&self) -> Vec<Entry> {
        match self.params().iter().find(|param| param.is_dim) {
            Some(dim) => [vec![Along(0)], vec![Along(1)]]
                .into_iter()
                .chain(dim.toggles.then(|| vec![Toggle(dim.name)]))
                .collect(),
            None => vec![vec![]],
        }
    }

    /// Each place for a dim or count of `size`, both along the work and across it.
    fn placements(&self, size: usize) -> Vec<Entry> {
        let (directions, mut entries) = (self.directions(), Vec::new());
        for (i, param) in self.params().iter().filter(|param| !param.free.is_empty()).enumerate() {
            if i == 0 && !param.roles.is_empty() {
                entries.push(vec![Rank(1), Size(param.name, 0, size)]);
            }
            for &back in &param.free {
                let ways = if back < 2 { &directions[..] } else { &directions[..1] };
                entries.extend(
                    ways.iter().map(|way| with(&[Size(param.name, back, size)], way.iter().copied())),
                );
            }
        }
        entries
    }

    fn each_direction(&self, entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
        let directions = self.directions();
        entries
            .into_iter()
            .flat_map(|entry| directions.iter().map(move |way| with(&entry, way.iter().copied())))
            .collect()
    }

    fn shape_axis(&self) -> Vec<Entry> {
        let ranks = (0..=MAX_RANK).map(|rank| vec![Rank(rank)]);
        let sizes = [Sizes::Ones, Sizes::SomeOnes, Sizes::Equal, Sizes::Medium].map(Hazard::Sizes);
        let shaped =
            sizes.into_iter().flat_map(|sizes| [vec![sizes], vec![sizes, Rank(2)], vec![sizes, Rank(3)]]);
        let lone = self
            .operands(None)
            .skip(1)
            .filter(|param| !param.broadcasts)
            .flat_map(|param| [vec![Rank(1), ZeroD(param.name)], vec![ZeroD(param.name)]]);
        ranks.chain(lone).chain(self.each_direction(shaped)).chain(self.placements(1)).collect()
    }

    fn broadcast_axis(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for param in self.params().iter().filter(|param| param.broadcasts) {
            let side = |side| Broadcast(param.name, side);
            entries.extend(Side::ALL.into_iter().flat_map(|one| [vec![side(one)], vec![side(one), Rank(4)]]));
            entries.extend([
                vec![Rank(0), side(Side::More)],
                vec![Size("input", 0, 0), side(Side::Inner)],
                vec![Size("input", 0, 0), side(Side::ZeroD)],
            ]);
        }
        entries
    }

    fn layout_axis(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for arg in self.targets(None) {
            entries.extend(self.each_direction(layouts().map(|layout| vec![Hazard::Layout(arg, layout)])));
            // Equal sizes hide a transposed operand from a check of its shape.
            entries.push(vec![Hazard::Layout(arg, Layout::TRANSPOSED), Hazard::Sizes(Sizes::Equal)]);
            entries.extend(
                [Layout::OFFSET, Layout::STEPPED].map(|layout| vec![Hazard::Layout(arg, layout), Rank(1)]),
            );
            entries.push(vec![Hazard::Layout(arg, Layout::OFFSET), Rank(0)]);
            entries.push(vec![Hazard::Layout(arg, Layout::CHANNELS_LAST), Rank(4)]);
        }
        entries
    }

    fn size_axis(&self, tier: Tier) -> Vec<Entry> {
        let around = THRESHOLDS
            .into_iter()
            .filter(|_| tier > Tier::Quick)
            .flat_map(|limit| [limit - 1, limit, limit + 1]);
        let sizes = QUICK_SIZES.into_iter().chain([LONGEST]).chain(self.sizes.iter().copied()).chain(around);
        let mut entries: Vec<Entry> = sizes.flat_map(|size| self.placements(size)).collect();
        for index in self.operands(Some(Role::Index)) {
            let ends = [259, LONGEST].into_iter().flat_map(|size| self.placements(size));
            entries.extend(ends.map(|entry| with(&entry, [Values(index.name, Pattern::Limits)])));
        }
        entries
    }

    fn values_axis(&self) -> Vec<Entry> {
        use Pattern::*;
        let data = self
            .targets(Some(Role::Data))
            .into_iter()
            .flat_map(|arg| Pattern::ALL[1..].iter().map(move |&pattern| (arg, pattern)));
        let for_role = |role, patterns: &'static [Pattern]| {
            self.operands(Some(role))
                .flat_map(move |param| patterns.iter().map(|&pattern| (param.name, pattern)))
        };
        let all = data
            .chain(for_role(Role::Index, &[Negative, Wide, Ties, Limits, Zeros]))
            .chain(for_role(Role::Mask, &[Ones, Zeros, Sparse]));
        self.each_direction(all.map(|(arg, pattern)| vec![Values(arg, pattern)]))
    }

    fn runs_axis(&self, tier: Tier) -> Vec<Entry> {
        use Pattern::*;
        let mut runs = vec![(67, NanLast), (67, Specials), (259, Ties)];
        if !self.elementwise {
            runs.extend([(1027, PeakLast), (1027, TroughLast), (1027, NanMiddle)]);
        }
        if self.long_runs.is_some() {
            runs.extend([(4096, Ones), (300, Positive), (4099, Positive), (67, LargeMean), (4099, PeakLast)]);
        }
        if tier > Tier::Quick && !self.elementwise {
            runs.push((17, HugeInts));
        }
        if self.long_runs.is_some() && tier > Tier::Quick {
            runs.extend([(100_000, SmallInts), (8193, PeakLast), (LONGEST, Ones)]);
        }
        let placed = |(size, pattern)| {
            self.placements(size).into_iter().map(move |entry| with(&entry, [Values("all", pattern)]))
        };
        let mut entries: Vec<Entry> = runs.into_iter().flat_map(placed).collect();
        for index in self.operands(Some(Role::Index)) {
            // Many writes to few places.
            let own = self
                .placements(1027)
                .into_iter()
                .filter(|entry| entry.iter().any(|hazard| hazard.arg() == Some(index.name)));
            entries
                .extend(own.map(|entry| with(&entry, [Values(index.name, Ties), Values("all", Positive)])));
        }
        entries
    }

    fn dtype_axis(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for param in self.params() {
            entries.extend(param.dtypes.iter().map(|dtype| vec![DType(param.name, dtype)]));
            if param.broadcasts && param.roles == [Role::Data] {
                entries.extend(
                    [DType::I64, DType::F64]
                        .map(|dtype| vec![DType(param.name, dtype), Broadcast(param.name, Side::ZeroD)]),
                );
            }
            if param.roles.contains(&Role::Index) {
                for (dtype, size) in [(DType::U8, 256), (DType::I8, 128), (DType::I16, 32768)] {
                    // Where `input` is itself the index, another argument has the size that it indexes.
                    let mut indexed = vec![vec![Rank(1), Size("input", 0, size)]];
                    if param.name == "input" {
                        indexed = self.placements(size);
                        indexed.retain(|entry| entry.iter().all(|hazard| hazard.arg() != Some("input")));
                    }
                    let at_the_end = [DType(param.name, dtype), Values(param.name, Pattern::Limits)];
                    entries.extend(indexed.iter().map(|entry| with(entry, at_the_end)));
                }
                entries.push(vec![DType(param.name, DType::I32), Values(param.name, Pattern::Negative)]);
            }
            // Every cast, on the values where casts go wrong.
            if param.roles.is_empty() && param.default.is_none() {
                let patterns = [
                    Pattern::Edges,
                    Pattern::Specials,
                    Pattern::Wide,
                    Pattern::BigInts,
                    Pattern::HugeInts,
                    Pattern::Limits,
                    Pattern::Large,
                    Pattern::Tiny,
                    Pattern::Halfway,
                ];
                entries.extend(param.dtypes.iter().flat_map(|dtype| {
                    patterns.map(|pattern| vec![DType(param.name, dtype), Values("all", pattern)])
                }));
            }
        }
        entries
    }

    fn params_axis(&self, tier: Tier) -> Vec<Entry> {
        let mut entries = Vec::new();
        for param in self.params().iter().filter(|param| param.toggles) {
            let toggle = Toggle(param.name);
            entries.extend((0..3).map(|n| vec![toggle, Draw(n)]));
            for operand in self.operands(Some(Role::Index)) {
                entries.push(vec![toggle, Values(operand.name, Pattern::Ties)]);
            }
            entries.extend(
                [Pattern::Ties, Pattern::Specials].map(|pattern| vec![toggle, Values("input", pattern)]),
            );
        }
        if self.params().iter().any(|param| param.is_dim) {
            entries.extend(self.each_direction([vec![NegativeDims]]));
        }
        let choices =
            self.params().iter().filter(|param| param.toggles || param.roles != [Role::Data]).count();
        entries
            .extend((0..choices * if tier == Tier::Quick { 4 } else { 16 }).map(|n| vec![Params, Draw(n)]));
        entries
    }

    fn state_axis(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for arg in self.targets(Some(Role::Data)) {
            let aliased = [vec![], vec![Hazard::Sizes(Sizes::Equal)]]
                .map(|more| with(&more, [Hazard::Layout(arg, Layout::ALIASED)]));
            entries.extend(aliased.into_iter().filter(|_| !["input", "all"].contains(&arg)));
            entries.extend(
                [Layout::GIVEN, Layout::GIVEN | Layout::OFFSET]
                    .map(|layout| vec![Hazard::Layout(arg, layout)]),
            );
        }
        // PyTorch takes a list of indices from the host, and no single index tensor.
        let lists =
            self.params().iter().filter(|param| param.roles.len() > 1 && param.roles.contains(&Role::Index));
        entries
            .extend(lists.flat_map(|param| {
                (0..4).map(|n| vec![Hazard::Layout(param.name, Layout::ON_HOST), Draw(n)])
            }));
        entries
    }

    /// The constraints that a plain call can break.
    pub fn constraints(&self) -> &[Constraint] {
        &self.profile().constraints
    }

    pub(crate) fn axes(&self, tier: Tier) -> Vec<Axis> {
        let draws = if tier == Tier::Quick { 4 } else { 12 };
        let errors = self
            .constraints()
            .iter()
            .flat_map(|&constraint| (0..draws).map(move |n| vec![Break(constraint), Draw(n)]));
        let axes = [
            (Kind::Shape, self.shape_axis()),
            (Kind::Empty, self.placements(0)),
            (Kind::Broadcast, self.broadcast_axis()),
            (Kind::Layout, self.layout_axis()),
            (Kind::Size, self.size_axis(tier)),
            (Kind::Values, self.values_axis()),
            (Kind::Runs, self.runs_axis(tier)),
            (Kind::Dtype, self.dtype_axis()),
            (Kind::Params, self.params_axis(tier)),
            (Kind::State, self.state_axis()),
            (Kind::Error, errors.collect()),
        ];
        axes.into_iter()
            .filter(|(_, entries)| !entries.is_empty())
            .map(|(kind, entries)| Axis { kind, entries })
            .collect()
    }

    /// Huge tensors, in one dim where the rule allows that.
    pub(crate) fn stress_entries(&self) -> Vec<Entry> {
        let at_the_end = self.operands(Some(Role::Index)).map(|index| Values(index.name, Pattern::Limits));
        let entries = STRESS_SIZES.into_iter().flat_map(|size| self.placements(size).into_iter().take(1));
        entries.map(|entry| with(&entry, at_the_end.clone())).collect()
    }
}
