//! Which cases each tier runs, and their ids.

use std::{collections::HashMap, fmt::Write, sync::Arc};

use opconform_samples::{DType, DTypes, Layout, Pattern, Rng, Variant, stable_hash};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    Checked, Constraint, Hazard, OpInfo, Role, Side,
    axes::{Axis, Entry, Kind, layouts, longest},
    rule::Wish,
};

/// How much of the catalogue's cases to run. Each tier holds those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Every axis, for every operator.
    #[default]
    Quick,
    /// Pairs of axes, every dtype, and both sides of every size threshold.
    Full,
    /// Huge tensors too.
    Stress,
}

/// Past this length, cases run in few dtypes and are not paired.
pub(crate) const LONG: usize = 1100;

/// The arguments that give a gradient call's first operand another use in the graph.
pub(crate) const SECOND_USES: [&str; 2] = ["grad_before", "grad_after"];

#[derive(Debug, PartialEq)]
pub(crate) enum Source {
    Row(usize),
    Hazards(Entry),
    /// Whether the call is to be valid.
    Fuzz(bool),
}

impl Source {
    /// Whether `op` has a case from this source with `dtype` and `variant`. A pattern that does not suit
    /// `dtype` would only repeat the plain case, and only floats have gradients.
    pub(crate) fn applies_to(&self, op: &OpInfo, dtype: DType, variant: Variant) -> bool {
        let is_redundant = |hazard: &Hazard| match *hazard {
            Hazard::Values(arg, pattern) => op.role(arg, dtype) == Role::Data && !pattern.suits(dtype),
            _ => false,
        };
        op.dtypes().contains(dtype)
            && (variant != Variant::Gradient || dtype.is_float())
            && !matches!(self, Source::Hazards(entry) if entry.iter().any(is_redundant))
    }
}

/// One planned case: enough to name it and, given a seed, to make it.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    dtype: Option<DType>,
    variant: Variant,
    source: Arc<(String, Source)>,
}

pub(crate) fn named(entry: Entry) -> Arc<(String, Source)> {
    let mut name = String::with_capacity(64);
    for (i, hazard) in entry.iter().enumerate() {
        let _ = write!(name, "{}{hazard}", if i == 0 { "" } else { "+" });
    }
    if entry.is_empty() {
        name.push_str("plain");
    }
    Arc::new((name, Source::Hazards(entry)))
}

/// One of `items`, the same on every run for the same name.
fn rotate<'a, T>(name: &str, salt: usize, items: &'a [T]) -> &'a T {
    &items[(stable_hash(name, salt as u64) % items.len() as u64) as usize]
}

struct Planner<'a> {
    op: &'a OpInfo,
    dtypes: Vec<DType>,
    /// Every variant but the plain one.
    variants: Vec<Variant>,
    /// For each name's hash, the dtypes that are planned in each variant.
    seen: HashMap<u64, [DTypes; Variant::ALL.len()]>,
    plans: Vec<Plan>,
}

impl Planner<'_> {
    fn add(&mut self, source: &Arc<(String, Source)>, variant: Variant, dtypes: &[DType]) {
        let seen = &mut self.seen.entry(stable_hash(&source.0, 0)).or_default()[variant as usize];
        for &dtype in dtypes {
            if !seen.contains(dtype) && source.1.applies_to(self.op, dtype, variant) {
                *seen = seen.union(dtype.into());
                self.plans.push(Plan { dtype: Some(dtype), variant, source: source.clone() });
            }
        }
    }

    /// The plainest dtype and one other, so that a tier's cases reach them all between them.
    fn two(&self, name: &str) -> SmallVec<DType, 16> {
        SmallVec::from([self.op.dtypes().plainest(), *rotate(name, 0, &self.dtypes)])
    }

    fn rows(&mut self, tier: Tier) {
        let rows =
            self.op.rows().iter().enumerate().map(|(i, row)| Arc::new((row.name.clone(), Source::Row(i))));
        for (i, source) in [named(Vec::new())].into_iter().chain(rows).enumerate() {
            self.add(&source, Variant::Plain, &DType::ALL);
            let dtypes =
                if i == 0 || tier > Tier::Quick { SmallVec::from(DType::ALL) } else { self.two(&source.0) };
            self.variants.clone().into_iter().for_each(|variant| self.add(&source, variant, &dtypes));
        }
    }

    fn singles(&mut self, Axis { kind, entries }: &Axis, tier: Tier) {
        use DType::*;
        let plainest = self.op.dtypes().plainest();
        for entry in entries {
            let (source, length) = (named(entry.clone()), longest(entry));
            let dtypes = match (tier, kind) {
                (_, Kind::Runs) if length > 10_000 => SmallVec::from([plainest, BF16]),
                (Tier::Quick, _) if length > 10_000 => SmallVec::from([plainest]),
                (Tier::Full, Kind::Size) if length > LONG => self.two(&source.0),
                (Tier::Quick, Kind::Runs) => {
                    SmallVec::from([plainest, BF16, F16, *rotate(&source.0, 0, &self.dtypes)])
                }
                (Tier::Quick, Kind::Values) => {
                    SmallVec::from([plainest, F64, BF16, F16, I64, *rotate(&source.0, 0, &self.dtypes)])
                }
                // Some constraints bind integers only.
                (Tier::Quick, Kind::Error) => self.two(&source.0).into_iter().chain([I64]).collect(),
                (Tier::Quick, kind) if *kind != Kind::Dtype => self.two(&source.0),
                _ => SmallVec::from(DType::ALL),
            };
            self.add(&source, Variant::Plain, &dtypes);
            if *kind == Kind::Error || length > LONG || (tier == Tier::Quick && length > 300) {
                continue;
            }
            for variant in self.variants.clone() {
                let dtypes = match (tier, variant, kind) {
                    (Tier::Quick, Variant::InPlace | Variant::Out, Kind::Values | Kind::Runs) => {
                        SmallVec::new()
                    }
                    (Tier::Quick, ..) => SmallVec::from([plainest]),
                    (_, Variant::Gradient, _) => {
                        SmallVec::from([plainest, *rotate(&source.0, 0, &[F64, BF16, F16])])
                    }
                    _ => self.two(&source.0),
                };
                self.add(&source, variant, &dtypes);
            }
        }
    }

    /// Each entry of one axis with an entry of each other. The quick tier takes a sample of them.
    fn pairs(&mut self, axes: &[Axis], tier: Tier) {
        let short = |axis: &Axis| {
            axis.entries.iter().filter(|entry| longest(entry) <= LONG).cloned().collect::<Vec<Entry>>()
        };
        let axes: Vec<(Kind, Vec<Entry>)> = axes
            .iter()
            .filter(|axis| ![Kind::Error, Kind::Runs].contains(&axis.kind))
            .map(|axis| (axis.kind, short(axis)))
            .collect();
        for (kind, entries) in &axes {
            for entry in entries {
                let name = named(entry.clone()).0.clone();
                for (other, partners) in axes.iter().filter(|(other, partners)| {
                    !partners.is_empty() && (other != kind || matches!(kind, Kind::Layout | Kind::Values))
                }) {
                    if tier == Tier::Quick && !stable_hash(&name, *other as u64 + 100).is_multiple_of(8) {
                        continue;
                    }
                    let partner = rotate(&name, *other as usize, partners);
                    let source = named(
                        entry
                            .iter()
                            .chain(partner.iter().filter(|&new| !entry.iter().any(|old| old.clashes(new))))
                            .copied()
                            .collect(),
                    );
                    let dtypes = self.two(&source.0);
                    self.add(
                        &source,
                        Variant::Plain,
                        if tier == Tier::Quick { &dtypes[..1] } else { &dtypes },
                    );
                    if tier > Tier::Quick && !self.variants.is_empty() {
                        self.add(&source, *rotate(&source.0, 1, &self.variants), &dtypes[..1]);
                    }
                }
            }
        }
    }

    /// The hazards of the arguments and constraints that a variant adds.
    fn variant_entries(&mut self, tier: Tier) {
        for variant in self.variants.clone() {
            let mut entries: Vec<Entry> = variant_breaks(self.op, variant)
                .into_iter()
                .flat_map(|entry| (0..2).map(move |n| [&entry[..], &[Hazard::Draw(n)]].concat()))
                .collect();
            let laid_out = |arg| {
                layouts().flat_map(move |layout| {
                    [vec![Hazard::Layout(arg, layout)], vec![Hazard::Layout(arg, layout), Hazard::Rank(4)]]
                })
            };
            match variant {
                Variant::Out => {
                    let writable = |entry: &Entry| !matches!(entry[0], Hazard::Layout(_, layout) if layout.intersects(Layout::OVERLAPS));
                    entries.extend(
                        laid_out("out")
                            .filter(writable)
                            .chain([0, 2].map(|extra| vec![Hazard::Size("out", 0, extra)])),
                    );
                }
                Variant::Gradient => {
                    entries.extend(
                        laid_out("grad_output").chain(
                            SECOND_USES.into_iter().flat_map(|arg| {
                                (0..4).map(move |n| vec![Hazard::Toggle(arg), Hazard::Draw(n)])
                            }),
                        ),
                    );
                    entries.extend(
                        [Pattern::Ones, Pattern::Sparse, Pattern::Tiny]
                            .map(|pattern| vec![Hazard::Values("grad_output", pattern)]),
                    );
                }
                _ => {}
            }
            for source in entries.into_iter().map(named) {
                let dtypes =
                    if tier == Tier::Quick { self.two(&source.0) } else { SmallVec::from(DType::ALL) };
                self.add(&source, variant, &dtypes);
            }
        }
    }
}

/// The ways to break what a variant adds to the rule.
pub(crate) fn variant_breaks(op: &OpInfo, variant: Variant) -> Vec<Entry> {
    let breaking = |arg, aspect| Hazard::Break(Constraint { arg, aspect });
    let larger = op
        .params()
        .iter()
        .filter(|param| param.broadcasts)
        .flat_map(|param| [Side::Grows, Side::More].map(|side| Hazard::Broadcast(param.name, side)));
    match variant {
        Variant::InPlace => {
            let floats = op
                .params()
                .iter()
                .filter(|param| param.roles == [Role::Data] && param.name != "input")
                .map(|param| Hazard::DType(param.name, DType::F32));
            let cast = [breaking("input", "cast"), Hazard::DType("input", DType::I64)]
                .into_iter()
                .chain(floats)
                .collect();
            larger.map(|hazard| vec![breaking("input", "broadcast"), hazard]).chain([cast]).collect()
        }
        Variant::Out if !op.out_sets_dtype => vec![vec![breaking("out", "dtype")]],
        _ => Vec::new(),
    }
}

impl OpInfo {
    pub(crate) fn other_variants(&self) -> Vec<Variant> {
        Variant::ALL[1..].iter().copied().filter(|&variant| self.has_variant(variant)).collect()
    }

    /// The cases of a tier, plainest first. Some turn out not to exist: see [`Plan::build`].
    pub fn plan(&self, tier: Tier) -> Vec<Plan> {
        let mut planner = Planner {
            op: self,
            dtypes: self.dtypes().iter().collect(),
            variants: self.other_variants(),
            seen: HashMap::new(),
            plans: Vec::new(),
        };
        for level in [Tier::Quick, Tier::Full].into_iter().filter(|&level| level <= tier) {
            let axes = self.axes(level);
            planner.rows(level);
            axes.iter().for_each(|axis| planner.singles(axis, level));
            planner.variant_entries(level);
            planner.pairs(&axes, level);
        }
        if tier == Tier::Stress {
            let narrowest = planner
                .dtypes
                .iter()
                .copied()
                .filter(|&dtype| dtype != DType::Bool)
                .min_by_key(|dtype| dtype.size());
            let dtypes: Vec<DType> = narrowest.into_iter().chain([self.dtypes().plainest()]).collect();
            self.stress_entries()
                .into_iter()
                .for_each(|entry| planner.add(&named(entry), Variant::Plain, &dtypes));
        }
        planner.plans
    }
}

impl Plan {
    /// The plan of a row or of hazards. `source` holds the last part of the id too.
    pub(crate) fn new(dtype: DType, variant: Variant, source: Arc<(String, Source)>) -> Plan {
        Plan { dtype: Some(dtype), variant, source }
    }

    /// The `number`th fuzzed call, valid or not.
    pub fn fuzz(number: u64, valid: bool) -> Plan {
        let name = format!("fuzz/{}{number}", if valid { "" } else { "bad" });
        Plan { dtype: None, variant: Variant::Plain, source: Arc::new((name, Source::Fuzz(valid))) }
    }

    /// The plainest call of `op`.
    pub fn plain(op: &OpInfo) -> Plan {
        Plan { dtype: Some(op.dtypes().plainest()), variant: Variant::Plain, source: named(Vec::new()) }
    }

    /// The case's id.
    pub fn id(&self, op: &OpInfo) -> String {
        let variant = Some(self.variant).filter(|&variant| variant != Variant::Plain).map(Variant::name);
        let mut id = String::with_capacity(op.name().len() + self.source.0.len() + 24);
        for part in [Some(op.name()), self.dtype.map(DType::name), variant].into_iter().flatten() {
            id.extend([part, "/"]);
        }
        id + &self.source.0
    }

    /// The case's dtype, if that is settled before it is made.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The case's variant, if that is settled before it is made.
    pub fn variant(&self) -> Option<Variant> {
        self.dtype.map(|_| self.variant)
    }

    /// Whether the case is settled to be an invalid call before it is made.
    pub fn breaks_the_rule(&self) -> bool {
        matches!(&self.source.1, Source::Hazards(entry) if matches!(entry.first(), Some(Hazard::Break(_))))
    }

    /// The longest dim that it asks for.
    pub fn longest(&self) -> usize {
        if let Source::Hazards(entry) = &self.source.1 { longest(entry) } else { 0 }
    }

    /// A generous guess at the bytes that the case needs, in the harness and the backend together.
    pub fn memory(&self, op: &OpInfo) -> u64 {
        let element = self.dtype.map_or(8, DType::size);
        (self.longest() * if op.elementwise { 16 * element + 48 } else { 16 * element + 160 }) as u64
    }

    /// The case, given its [`id`](Self::id). `None` if the rule allows no call with the planned traits:
    /// a convolution has no 0-d input.
    pub fn build(&self, op: &OpInfo, id: &str, seed: u64) -> Option<Checked> {
        self.build_within(op, id, seed, usize::MAX)
    }

    /// As [`build`](Self::build), but gives `None` for a case with an operand of over `most` elements.
    pub fn build_within(&self, op: &OpInfo, id: &str, seed: u64, most: usize) -> Option<Checked> {
        let rng = &mut Rng::new(stable_hash(id, seed));
        let checked = match &self.source.1 {
            Source::Fuzz(valid) => op.fuzz(*valid, rng),
            Source::Row(row) => op.row(*row, self.dtype?, self.variant, most, rng),
            Source::Hazards(entry) => {
                let plain = Wish::new(self.dtype?, entry);
                let limit = plain.limit.max(8 * longest(entry));
                op.draw(self.variant, &Wish { strict: true, limit, long_runs: op.long_runs, ..plain }, rng)
            }
        };
        checked.filter(|checked| checked.call.tensors().all(|(_, operand)| operand.tensor.numel() <= most))
    }
}
