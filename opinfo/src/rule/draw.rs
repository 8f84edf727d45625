//! How hazards steer the choices of a draw.

use opconform_samples::{DType, Layout, Operand, Pattern, Rng, Shape, Value, shape};

use super::{Key, Role, Rule, Size, Spec, Verdict, Violation, profile};
use crate::{Hazard, Side, Sizes};

/// What a draw is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Wish<'a> {
    pub dtype: DType,
    pub hazards: &'a [Hazard],
    /// Whether a draw that misses a hazard is rejected.
    pub strict: bool,
    /// A row of a sample table: what it gives is never repaired, and what it leaves out is default.
    pub is_row: bool,
    /// Whether free sizes are being noted, which takes only the plain draws.
    pub probing: bool,
    /// The most elements of an operand or a result.
    pub limit: usize,
    /// A row with a larger operand will be thrown away, so that one is not worth filling. Only for rows:
    /// whether a draw is made again depends on its values.
    pub kept: usize,
    /// What data operands hold when a dim is long.
    pub long_runs: Option<Pattern>,
}

impl<'a> Wish<'a> {
    pub fn new(dtype: DType, hazards: &'a [Hazard]) -> Self {
        Wish {
            dtype,
            hazards,
            strict: false,
            is_row: false,
            probing: false,
            limit: 1 << 21,
            kept: usize::MAX,
            long_runs: None,
        }
    }
}

pub(super) struct Draw<'a> {
    pub wish: &'a Wish<'a>,
    pub rng: &'a mut Rng,
    /// A bit for each hazard that has been met.
    granted: u32,
    /// Sizes not yet used, so that a swapped pair of dims shows.
    deck: [usize; 6],
    dealt: usize,
    /// The first data operand, which another may alias.
    pub first: Option<Operand>,
    pub tensors: usize,
    /// Whether the rule took a random turn, so that another draw may meet a hazard that this one missed.
    pub branched: bool,
    /// The item of the current list that its hazards go to; all of them if `None`.
    pub favoured: Option<usize>,
    /// An invalid value to put in once the rest of the call has been drawn as if it were valid.
    pub spoiled: Option<(Key, Value)>,
}

/// Ends a draw that led nowhere.
pub(super) fn rejected() -> Violation {
    Violation::new("", "draw", "could not be drawn")
}

impl<'a> Draw<'a> {
    pub fn new(wish: &'a Wish<'a>, rng: &'a mut Rng) -> Self {
        let mut deck = [2, 3, 4, 5, 6, 7];
        rng.shuffle(&mut deck);
        Draw {
            wish,
            rng,
            granted: 0,
            deck,
            dealt: 0,
            first: None,
            tensors: 0,
            branched: false,
            favoured: None,
            spoiled: None,
        }
    }

    /// The violation that ends a draw which exceeds a size limit or misses a hazard.
    pub fn reject_unmet(&self) -> Violation {
        let is_retryable = self.branched || self.wish.hazards.contains(&Hazard::Params);
        if is_retryable { rejected() } else { Violation::new("", "settled", "cannot be drawn") }
    }

    /// The first answer that `matches` gives for a hazard, which then counts as met.
    pub fn grant<T>(&mut self, matches: impl Fn(Hazard) -> Option<T>) -> Option<T> {
        let (i, found) =
            self.wish.hazards.iter().enumerate().find_map(|(i, &hazard)| Some((i, matches(hazard)?)))?;
        self.granted |= 1 << i;
        Some(found)
    }

    pub fn has(&mut self, hazard: Hazard) -> bool {
        self.grant(|other| (other == hazard).then_some(())).is_some()
    }

    fn find<T>(&self, matches: impl Fn(Hazard) -> Option<T>) -> Option<T> {
        self.wish.hazards.iter().find_map(|&hazard| matches(hazard))
    }

    /// Whether a hazard about `arg` is meant for this tensor.
    pub fn aims_at(&self, key: Key, role: Role) -> impl Fn(&str) -> bool + use<> {
        let favoured = key.item.is_none() || self.favoured.is_none_or(|item| key.item == Some(item));
        let extra = key.name == "out" || key.name.starts_with("grad_");
        move |arg| (arg == key.name && favoured) || (arg == "all" && role == Role::Data && !extra)
    }

    pub fn is_wild(&self) -> bool {
        self.wish.hazards.contains(&Hazard::Sizes(Sizes::Any))
    }

    pub fn largest_pin(&self) -> usize {
        self.wish
            .hazards
            .iter()
            .map(|hazard| if let Hazard::Size(_, _, size) = hazard { *size } else { 0 })
            .max()
            .unwrap_or(0)
    }

    /// A size for the dim that is `back` places before the last in a tensor of `rank`.
    pub fn size(&mut self, name: &str, back: usize, rank: usize, allowed: Size) -> usize {
        if !allowed.is_free() {
            return allowed.min;
        }
        let granted = self.granted;
        let pin = self.grant(|hazard| match hazard {
            Hazard::Size(arg, dim, size) if arg == name && dim == back => {
                Some(if size > 8 { size.next_multiple_of(allowed.multiple) } else { size })
                    .filter(|&size| allowed.allows(size))
            }
            _ => None,
        });
        // In a list, only one item takes a large pin.
        if let Some(size) = pin.filter(|&size| size < 8 || granted != self.granted) {
            return size;
        }
        self.dealt += 1;
        let some_ones = self.tensors == 0
            && self
                .find(|hazard| {
                    matches!(hazard, Hazard::Broadcast(_, side) if side.needs_ones()).then_some(())
                })
                .is_some();
        let policy = self.grant(|hazard| if let Hazard::Sizes(sizes) = hazard { Some(sizes) } else { None });
        let size = match (policy, allowed.usual) {
            (Some(Sizes::Ones), _) => 1,
            (Some(Sizes::Any), None) => self
                .rng
                .pick(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7, 9])
                .min(if rank > 3 { 3 } else { 9 }),
            (Some(Sizes::Any), Some((_, high))) => {
                self.rng.between(allowed.min.max(1).min(high) as i64, high as i64) as usize
            }
            _ if (some_ones || policy == Some(Sizes::SomeOnes))
                && (self.dealt + self.deck[0]).is_multiple_of(2) =>
            {
                1
            }
            (Some(Sizes::Equal), None) => 3,
            (Some(Sizes::Equal), Some((_, high))) => high,
            (Some(Sizes::Medium), usual) if usual.is_none_or(|(_, high)| high > 3) => {
                self.rng.pick(if rank > 2 || self.dealt > 3 {
                    &[8, 9, 11, 16, 17, 19]
                } else {
                    &[16, 17, 32, 33, 47, 64, 65, 130]
                })
            }
            (_, Some((low, high))) if self.largest_pin() <= 64 => {
                self.rng.between(low as i64, high as i64) as usize
            }
            (_, Some(_)) if self.largest_pin() > 10_000 && rank > 3 => 1,
            (_, Some((low, _))) => low,
            // Beside a very long dim, two is enough to show a wrong stride.
            _ if self.largest_pin() > 2048 => 2,
            _ if rank > 4 || self.largest_pin() > 64 => 2 + self.dealt % 2,
            _ => self.deck[self.dealt % 6],
        };
        allowed.nearest(size)
    }

    fn rank(&mut self, key: Key, spec: &Spec) -> usize {
        let (min, max) = spec.rank;
        let first = self.tensors == 0;
        if let Some(rank) = self.grant(|hazard| {
            if let Hazard::Rank(rank) = hazard {
                (first && (min..=max).contains(&rank)).then_some(rank)
            } else {
                None
            }
        }) {
            return rank;
        }
        if min == 0 && self.has(Hazard::ZeroD(key.name)) {
            return 0;
        }
        let needed = |hazard: &Hazard| match *hazard {
            _ if !first && hazard.arg() != Some(key.name) => 0,
            Hazard::Size(_, dim, _) | Hazard::Along(dim) => dim + 1,
            Hazard::Layout(_, layout) => layout.min_rank(),
            _ => 0,
        };
        let needed = self.wish.hazards.iter().map(needed).max().unwrap_or(0);
        let usual = match spec.broadcasts {
            Some(_) => spec.sizes.len(),
            _ if self.is_wild() => self.rng.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5]),
            _ if max < 6 => max,
            _ if spec.role == Role::Index => 1 + self.rng.below(2),
            _ if self.largest_pin() > 64 => 2,
            _ if self.wish.probing => 3,
            _ => 2 + self.rng.below(2),
        };
        usual.max(needed).max(min).min(max)
    }

    /// A shape that `spec` allows.
    pub fn shape(&mut self, key: Key, spec: &Spec) -> Shape {
        let mut rank = self.rank(key, spec);
        let aims = self.aims_at(key, spec.role);
        let asked = self.find(|hazard| {
            if let Hazard::Broadcast(arg, side) = hazard { aims(arg).then_some(side) } else { None }
        });
        let wild = (self.is_wild() && self.rng.one_in(2)).then(|| self.rng.pick(&Side::ALL));
        let side = asked.or(wild).filter(|_| spec.broadcasts.is_some());
        // The dims that take no part in broadcasting, as a matrix product's last two do not.
        let fixed = spec.sizes.len() - spec.broadcasts.unwrap_or(0);
        let plain = rank;
        rank = match side {
            Some(Side::Fewer) => rank.saturating_sub(1),
            Some(Side::ZeroD) => 0,
            Some(Side::More) => rank + 1,
            _ => rank,
        }
        .clamp(spec.rank.0, spec.rank.1);
        let mut changed = rank != plain;
        let mut shape = Shape::new();
        for back in (0..rank).rev() {
            let allowed = spec.size(back);
            let grows = allowed.usual == Some((1, 1));
            let special = match side.filter(|_| back >= fixed) {
                Some(Side::Inner) if back == fixed && allowed.or_one => Some(1),
                Some(Side::Outer) if back == rank - 1 && allowed.or_one => Some(1),
                Some(Side::Grows | Side::Both) if grows => Some(self.deck[back % 6].min(4)),
                Some(Side::Both) if allowed.or_one => Some(1),
                Some(Side::Empties) if grows => Some(0),
                _ => None,
            };
            changed |= special.is_some();
            shape.push(
                special.unwrap_or_else(|| if grows { 1 } else { self.size(key.name, back, rank, allowed) }),
            );
        }
        if changed {
            self.grant(|hazard| matches!(hazard, Hazard::Broadcast(arg, _) if aims(arg)).then_some(()));
        }
        // No index is valid for an empty dim, so there must be none.
        if spec.range.is_some_and(|(low, high)| low > high)
            && !shape.contains(&0)
            && let Some(back) = (0..rank).find(|&back| spec.size(back).allows(0))
        {
            shape[rank - 1 - back] = 0;
        }
        shape
    }
}

impl Rule<'_> {
    /// A size that is free to choose, and that the size hazards of `name` steer. For [`Rule::propose`].
    pub fn free_size(&mut self, name: &'static str, back: usize, allowed: impl Into<Size>) -> usize {
        let allowed = allowed.into();
        self.note_free(name, back, allowed);
        self.draw.as_mut().map_or(allowed.min, |draw| draw.size(name, back, 1, allowed))
    }

    /// A number below `n`; 0 when the call is only being checked. For [`Rule::propose`].
    pub fn random(&mut self, n: usize) -> usize {
        self.draw.as_mut().map_or(0, |draw| {
            draw.branched = true;
            draw.rng.below(n)
        })
    }

    pub(super) fn note_free(&mut self, name: &'static str, back: usize, allowed: Size) {
        let plain = self.draw.as_ref().is_some_and(|draw| draw.wish.probing && !draw.is_wild());
        if plain && allowed.is_free() && allowed.usual != Some((1, 1)) {
            self.note(|profile| profile::add(&mut profile.param(name).free, back));
        }
    }

    pub(super) fn finish_draw(&mut self) -> Verdict {
        let Some(draw) = &mut self.draw else { return Ok(()) };
        let needless =
            |hazard: &Hazard| matches!(hazard, Hazard::Draw(_) | Hazard::Break(_) | Hazard::Params);
        let met = draw
            .wish
            .hazards
            .iter()
            .enumerate()
            .all(|(i, hazard)| draw.granted & 1 << i != 0 || needless(hazard));
        let fits = self.signature.outputs.iter().all(|meta| shape::numel(&meta.shape) <= draw.wish.limit);
        if !fits || (draw.wish.strict && !met) {
            return Err(draw.reject_unmet());
        }
        if let Some((key, value)) = draw.spoiled.take() {
            self.put(key, value);
            self.call.to_mut().tensors_mut().for_each(|operand| operand.layout -= Layout::ALIASED);
        }
        Ok(())
    }
}
