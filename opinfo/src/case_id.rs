//! Parses a case id into its plan, whether or not a tier plans that case.
//!
//! The grammar is `op/fuzz/[bad]number` or `op/dtype[/variant]/name`. The name is `plain`, the name of a
//! row, or hazards joined by `+`.

use std::sync::Arc;

use opconform_samples::{DType, Layout, Pattern, Variant};

use crate::{
    Constraint, Hazard, OpInfo, Plan, Role, Side, Sizes,
    axes::{Entry, MAX_RANK, longest},
    plan::{SECOND_USES, Source, named, variant_breaks},
};

/// Maximum number of hazards in an id. A draw tracks them in a 32-bit mask.
const MAX_HAZARD_COUNT: usize = 16;

/// Maximum size of a dim in an id, except for an operator's own sizes and its stress tier entries.
const MAX_DIM_SIZE: usize = 1 << 20;

impl Plan {
    /// Parses a case id of `op`. It need not be one that a tier plans.
    ///
    /// Returns `None` unless `id` is spelt exactly as [`id`](Self::id) prints it, names only dtypes,
    /// variants, arguments and constraints that `op` has, and stays within the tiers' ranks and sizes.
    pub fn find(op: &OpInfo, id: &str) -> Option<Plan> {
        let (prefix, rest) = id.strip_prefix(op.name())?.strip_prefix('/')?.split_once('/')?;
        let plan = match prefix {
            "fuzz" => parse_fuzz_name(rest)?,
            dtype_name => parse_case(op, find_dtype(dtype_name)?, rest)?,
        };
        // The id seeds the data, so another spelling, such as `rank02`, would be another case.
        (plan.id(op) == id).then_some(plan)
    }
}

fn find_dtype(name: &str) -> Option<DType> {
    DType::ALL.into_iter().find(|dtype| dtype.name() == name)
}

fn parse_fuzz_name(name: &str) -> Option<Plan> {
    Some(match name.strip_prefix("bad") {
        Some(number) => Plan::fuzz(number.parse().ok()?, false),
        None => Plan::fuzz(name.parse().ok()?, true),
    })
}

/// Parses `[variant/]name`.
fn parse_case(op: &OpInfo, dtype: DType, text: &str) -> Option<Plan> {
    let (variant, name) = Variant::ALL
        .into_iter()
        .find_map(|variant| Some((variant, text.strip_prefix(variant.name())?.strip_prefix('/')?)))
        .unwrap_or((Variant::Plain, text));
    // In the planner's order, which decides between equal names.
    let source = if name == "plain" {
        named(Vec::new())
    } else if let Some(row_index) = op.rows().iter().position(|row| row.name == name) {
        Arc::new((name.to_owned(), Source::Row(row_index)))
    } else {
        named(HazardParser { op, variant }.parse_entry(name)?)
    };
    let is_supported = op.has_variant(variant) && source.1.applies_to(op, dtype, variant);
    is_supported.then(|| Plan::new(dtype, variant, source))
}

/// Parses a 1-based dim, counted from the last, into a 0-based one.
fn parse_dim(text: &str) -> Option<usize> {
    text.parse::<usize>().ok()?.checked_sub(1)
}

/// The inverse of [`Hazard`]'s `Display`, for the arguments and constraints of one variant of `op`.
struct HazardParser<'a> {
    op: &'a OpInfo,
    variant: Variant,
}

impl HazardParser<'_> {
    fn parse_entry(&self, name: &str) -> Option<Entry> {
        let mut entry = Entry::new();
        for text in name.split('+') {
            let hazard = self.parse_hazard(text)?;
            if entry.len() == MAX_HAZARD_COUNT || !can_append(&entry, hazard) {
                return None;
            }
            entry.push(hazard);
        }
        self.is_within_size_limit(&entry).then_some(entry)
    }

    fn is_within_size_limit(&self, entry: &Entry) -> bool {
        let max_size = longest(entry);
        max_size <= MAX_DIM_SIZE
            || self.op.sizes.contains(&max_size)
            || (self.variant == Variant::Plain && self.op.stress_entries().contains(entry))
    }

    fn parse_hazard(&self, text: &str) -> Option<Hazard> {
        let Some((prefix, rest)) = text.split_once('.') else { return parse_global_hazard(text) };
        let keyword_hazard = match prefix {
            "sizes" => Sizes::ALL.into_iter().find(|sizes| sizes.name() == rest).map(Hazard::Sizes),
            "vary" => self.find_toggle(rest).map(Hazard::Toggle),
            "bad" => self.find_constraint(rest).map(Hazard::Break),
            _ => None,
        };
        // An argument may have a keyword's name.
        keyword_hazard.or_else(|| self.parse_argument_hazard(self.find_argument(prefix)?, rest))
    }

    /// Parses what follows `arg` and its dot.
    fn parse_argument_hazard(&self, arg: &'static str, text: &str) -> Option<Hazard> {
        if text == "0d" {
            return Some(Hazard::ZeroD(arg));
        }
        if let Some(dim_and_size) = text.strip_prefix("dim-") {
            let (dim, size) = dim_and_size.split_once('.')?;
            let dim = parse_dim(dim).filter(|&dim| self.has_dim(arg, dim))?;
            return Some(Hazard::Size(arg, dim, size.parse().ok()?));
        }
        if let Some(name) = text.strip_prefix("broadcast_") {
            let side = Side::ALL.into_iter().find(|side| side.name() == name)?;
            return Some(Hazard::Broadcast(arg, side));
        }
        if let Some(dtype) = find_dtype(text) {
            return Some(Hazard::DType(arg, dtype));
        }
        if let Some(&pattern) = Pattern::ALL.iter().find(|pattern| pattern.name() == text) {
            return Some(Hazard::Values(arg, pattern));
        }
        let allowed_flags = self.get_layout_flags(arg);
        let find_flag = |name| allowed_flags.iter().find(|flag| flag.names().eq([name]));
        let layout = text.split('.').map(find_flag).collect::<Option<Layout>>()?;
        Some(Hazard::Layout(arg, layout))
    }

    fn find_argument(&self, name: &str) -> Option<&'static str> {
        let variant_args: &[&str] = match self.variant {
            Variant::Out => &["out"],
            Variant::Gradient => &["grad_output"],
            Variant::Plain | Variant::InPlace | Variant::Decomposition => &[],
        };
        // The axes name `input` even for an operator that lacks it. Such a plan builds no call.
        let shared_args = ["all", "input"];
        let own_args = self.op.params().iter().map(|param| param.name);
        own_args.chain(shared_args).chain(variant_args.iter().copied()).find(|&arg| arg == name)
    }

    fn find_toggle(&self, name: &str) -> Option<&'static str> {
        let own_args = self.op.params().iter().filter(|param| param.toggles).map(|param| param.name);
        let gradient_args = SECOND_USES.into_iter().filter(|_| self.variant == Variant::Gradient);
        own_args.chain(gradient_args).find(|&arg| arg == name)
    }

    /// Finds `arg.aspect`. A variant's error cases break only the constraints that it adds.
    fn find_constraint(&self, name: &str) -> Option<Constraint> {
        let (arg, aspect) = name.split_once('.')?;
        let has_name = |constraint: &Constraint| constraint.arg == arg && constraint.aspect == aspect;
        if self.variant == Variant::Plain {
            return self.op.constraints().iter().copied().find(has_name);
        }
        variant_breaks(self.op, self.variant).into_iter().flatten().find_map(|hazard| match hazard {
            Hazard::Break(constraint) if has_name(&constraint) => Some(constraint),
            _ => None,
        })
    }

    /// Whether a size hazard of `arg` may name `dim`, which for a list of counts is an item's index.
    fn has_dim(&self, arg: &str, dim: usize) -> bool {
        dim < MAX_RANK || self.op.param(arg).is_some_and(|param| param.free.contains(&dim))
    }

    /// The layout flags under which a call with `arg` has a defined result.
    fn get_layout_flags(&self, arg: &str) -> Layout {
        match (arg, self.op.param(arg)) {
            (_, Some(param)) => param.roles.iter().fold(Layout::VIEWS, |flags, role| match role {
                Role::Data => flags | Layout::GIVEN | Layout::ALIASED,
                Role::Index => flags | Layout::ON_HOST,
                Role::Mask => flags,
            }),
            ("all", None) => Layout::VIEWS | Layout::GIVEN,
            ("out", None) => Layout::VIEWS - Layout::OVERLAPS,
            (_, None) => Layout::VIEWS,
        }
    }
}

/// Parses a hazard that names no argument.
fn parse_global_hazard(text: &str) -> Option<Hazard> {
    if let Some(rank) = text.strip_prefix("rank") {
        return rank.parse().ok().filter(|&rank| rank <= MAX_RANK).map(Hazard::Rank);
    }
    if let Some(dim) = text.strip_prefix("along-") {
        return parse_dim(dim).filter(|&dim| dim < MAX_RANK).map(Hazard::Along);
    }
    if let Some(number) = text.strip_prefix("draw") {
        return number.parse().ok().map(Hazard::Draw);
    }
    match text {
        "negative_dims" => Some(Hazard::NegativeDims),
        "params" => Some(Hazard::Params),
        _ => None,
    }
}

/// Whether `hazard` may follow the hazards of `entry`.
fn can_append(entry: &[Hazard], hazard: Hazard) -> bool {
    match hazard {
        // `Plan::breaks_the_rule` reads only the first hazard.
        Hazard::Break(_) => entry.is_empty(),
        // Two large sizes would multiply the cost of the reference.
        Hazard::Size(..) => !entry.iter().any(|earlier| earlier.clashes(&hazard)),
        _ => !entry.contains(&hazard),
    }
}
