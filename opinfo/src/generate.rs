//! Makes the call of a case: drawn for its hazards, filled in from a row, or fuzzed.

use opconform_samples::{Call, DType, Fill, Layout, Operand, Pattern, Rng, Value, Variant};

use crate::{
    Checked, Hazard, OpInfo, Role, Rule, Sizes, Tier, Violation,
    axes::{Entry, Kind, longest},
    plan::{LONG, SECOND_USES, variant_breaks},
    rule::Wish,
};

impl OpInfo {
    /// Draws calls until one meets `wish`.
    pub(crate) fn draw(&self, variant: Variant, wish: &Wish, rng: &mut Rng) -> Option<Checked> {
        let target = wish
            .hazards
            .iter()
            .find_map(|hazard| if let Hazard::Break(constraint) = hazard { Some(*constraint) } else { None });
        let attempts = match longest(wish.hazards) {
            0..=LONG => 24,
            length if length < 1 << 20 => 6,
            _ => 2,
        };
        // Some constraints are only broken by chance, and only by unusual calls.
        let unusual = || [wish.hazards, &[Hazard::Params, Hazard::Sizes(Sizes::Any)]].concat();
        let unusual = target.map(|_| unusual());
        let fallback = unusual.as_ref().map(|hazards| Wish { hazards, strict: false, ..*wish });
        let wishes = std::iter::repeat_n(wish, attempts)
            .chain(fallback.iter().flat_map(|wish| std::iter::repeat_n(wish, 120)));
        let mut settled = 0;
        for wish in wishes {
            let (call, verdict) =
                Rule::fit(self, Call { variant, ..Call::new(self.name()) }, wish, rng, None);
            match target {
                None if verdict.is_ok() => return Some(Checked { call, verdict }),
                None if verdict.as_ref().is_err_and(Violation::is_settled) => {
                    settled += 1;
                    // Sizes and ranks are still drawn afresh, so it is worth a few tries.
                    if settled == 4 {
                        return None;
                    }
                }
                Some(target)
                    if verdict.as_ref().err().is_none_or(|violation| violation.constraint == target) =>
                {
                    let checked = self.check(call);
                    // The rule may stop before it has declared every argument, and any library refuses such a call.
                    let is_complete = self.find_missing_argument(&checked.call).is_none();
                    if is_complete
                        && checked.verdict.as_ref().is_err_and(|violation| violation.constraint == target)
                    {
                        return Some(checked);
                    }
                }
                _ => {}
            }
        }
        None
    }

    /// A random call: a valid one, or one that breaks a constraint. `None` if there is no such call.
    pub(crate) fn fuzz(&self, valid: bool, rng: &mut Rng) -> Option<Checked> {
        let axes = self.fuzz_axes.get_or_init(|| {
            self.axes(Tier::Quick).into_iter().filter(|axis| axis.kind != Kind::Error).collect()
        });
        let (dtypes, variants): (Vec<DType>, _) = (self.dtypes().iter().collect(), self.other_variants());
        (0..40).find_map(|_| {
            let dtype = if rng.one_in(3) { self.dtypes().plainest() } else { rng.pick(&dtypes) };
            let variant =
                if !variants.is_empty() && rng.one_in(3) { rng.pick(&variants) } else { Variant::Plain };
            let mut hazards = Vec::new();
            if !valid {
                let own = self.constraints().iter().map(|&constraint| vec![Hazard::Break(constraint)]);
                let mut breaks: Vec<Entry> =
                    if variant == Variant::Plain { own.collect() } else { variant_breaks(self, variant) };
                hazards = (!breaks.is_empty()).then(|| breaks.swap_remove(rng.below(breaks.len())))?;
            }
            if variant == Variant::Gradient && rng.one_in(4) {
                hazards.push(Hazard::Toggle(rng.pick(&SECOND_USES)));
            }
            for _ in 0..rng.below(4) {
                let entries = &axes[rng.below(axes.len())].entries;
                for &hazard in &entries[rng.below(entries.len())] {
                    let hazard = match hazard {
                        Hazard::Size(arg, back, size) if size > 8 => {
                            Hazard::Size(arg, back, rng.below(if size > LONG { LONG } else { 70 }))
                        }
                        other => other,
                    };
                    if !hazards.iter().any(|old| old.clashes(&hazard)) {
                        hazards.push(hazard);
                    }
                }
            }
            hazards
                .extend([Hazard::Params, Hazard::Sizes(Sizes::Any)].into_iter().filter(|_| !rng.one_in(4)));
            let wish = Wish { limit: 1 << 16, long_runs: self.long_runs, ..Wish::new(dtype, &hazards) };
            (variant != Variant::Gradient || dtype.is_float()).then(|| self.draw(variant, &wish, rng))?
        })
    }

    pub(crate) fn row(
        &self,
        row: usize,
        dtype: DType,
        variant: Variant,
        kept: usize,
        rng: &mut Rng,
    ) -> Option<Checked> {
        let row = &self.rows()[row];
        let call = Call { variant, args: row.args.clone(), ..Call::new(self.name()) };
        let (mut call, verdict) =
            Rule::fit(self, call, &Wish { is_row: true, kept, ..Wish::new(dtype, &row.hazards) }, rng, None);
        let Err(violation) = &verdict else {
            // An in-place write through a broadcast input has no one meaning.
            let overlaps = variant == Variant::InPlace
                && call
                    .tensors()
                    .any(|(name, operand)| name == "input" && operand.layout.intersects(Layout::OVERLAPS));
            return (!overlaps).then(|| Checked { call: self.with_defaults(call), verdict });
        };
        if violation.is_malformed() || !matches!(variant, Variant::Plain | Variant::InPlace) {
            return None;
        }
        // The rule stopped early, and left the later tensors unfilled.
        for (name, value) in &mut call.args {
            for item in value.items_mut() {
                let Value::Meta(meta) = item else { continue };
                let is_data = self.role(name, meta.dtype) == Role::Data;
                meta.dtype = if is_data && meta.dtype == DType::F32 { dtype } else { meta.dtype };
                let pattern = if is_data { Pattern::Positive } else { Pattern::Zeros };
                *item = Value::Tensor(Operand::filled(Fill { pattern, seed: 0 }, meta, Layout::empty()));
            }
        }
        Some(self.check(call))
    }
}
