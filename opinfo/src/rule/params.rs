//! Declarations of the arguments that are not tensors.

use std::ops::{RangeBounds, RangeInclusive};

use opconform_samples::{DType, DTypes, Kind, Number, Shape, Value};

use super::{Key, Rule, Size, Verdict, Violation, profile::add, spec::limits};
use crate::Hazard;

impl Rule<'_> {
    /// Past any tensor's side. A larger stride or padding counts as this, so that arithmetic on it is safe.
    pub const HUGE: i64 = 1 << 30;

    /// Whether a value that breaks its constraint may be replaced.
    pub(super) fn repairs(&self) -> bool {
        self.draw.as_ref().is_some_and(|draw| !draw.wish.is_row)
    }

    /// Sets an argument that the call lacks, or whose value is not `valid` and may be replaced. It is for
    /// values that need a generator of their own; the rule still declares or requires what must hold.
    pub fn propose(
        &mut self,
        key: impl Into<Key>,
        valid: impl Fn(&Value) -> bool,
        make: impl FnOnce(&mut Self) -> Value,
    ) {
        let key = key.into();
        self.note(|profile| _ = profile.param(key.name));
        if self.given(key).map_or(self.draw.is_some(), |value| self.repairs() && !valid(value)) {
            let value = make(self);
            self.put(key, value);
        }
    }

    /// Offers an invalid value, for a draw that is to break the named constraint.
    pub fn spoil(
        &mut self,
        key: impl Into<Key>,
        aspect: &'static str,
        make: impl FnOnce(&mut Self) -> Option<Value>,
    ) {
        let key = key.into();
        // Of a list's items, a later one takes over half the time.
        if self.breaks(key.name, aspect)
            && self.draw.as_mut().is_some_and(|draw| draw.spoiled.is_none() || draw.rng.one_in(2))
            && let (Some(value), Some(draw)) = (make(self), &mut self.draw)
        {
            draw.spoiled = Some((key, value));
        }
    }

    fn read<T>(&self, key: Key, what: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Verdict<T> {
        let wanted = if self.given(key).is_some() { "must be" } else { "is missing: it takes" };
        self.given(key)
            .and_then(convert)
            .ok_or_else(|| Violation::new(key.name, "type", format!("{wanted} {what}")))
    }

    /// Whether a draw gives `name` its other form.
    fn toggled(&mut self, name: &'static str, one_in: usize) -> bool {
        self.note(|profile| profile.param(name).toggles = true);
        self.draw.as_mut().is_some_and(|draw| {
            draw.has(Hazard::Toggle(name)) || (draw.has(Hazard::Params) && draw.rng.one_in(one_in))
        })
    }

    fn present(&mut self, name: &'static str, default: Value, usually: bool) -> bool {
        self.note(|profile| profile.param(name).default = Some(default.clone()));
        if let Some(value) = self.given(name) {
            return *value != default;
        }
        let Some(draw) = &self.draw else { return false };
        let (is_row, named) =
            (draw.wish.is_row, draw.wish.hazards.iter().any(|hazard| hazard.arg() == Some(name)));
        let present = !is_row && (usually != self.toggled(name, if usually { 4 } else { 2 }) || named);
        if !present {
            self.put(name.into(), default);
        }
        present
    }

    /// Whether an argument that plain calls leave out differs from its default. If so, declare it next.
    pub fn optional(&mut self, name: &'static str, default: impl Into<Value>) -> bool {
        self.present(name, default.into(), false)
    }

    /// As [`optional`](Self::optional), for an argument that plain calls give.
    pub fn usual(&mut self, name: &'static str, default: impl Into<Value>) -> bool {
        self.present(name, default.into(), true)
    }

    /// Whether an argument has the rarer of its two forms, which `is_rare` recognises.
    pub fn rare(&mut self, name: &'static str, is_rare: impl Fn(&Value) -> bool) -> bool {
        match self.given(name) {
            Some(value) => is_rare(value),
            None => self.toggled(name, 3),
        }
    }

    /// Whether an argument has the form that `is` recognises, which is drawn one time in `one_in`.
    pub fn sometimes(&mut self, key: impl Into<Key>, one_in: usize, is: impl Fn(&Value) -> bool) -> bool {
        match self.given(key) {
            Some(value) => is(value),
            None => self.random(one_in) == 1,
        }
    }

    /// A bool.
    pub fn flag(&mut self, name: &'static str, default: bool) -> Verdict<bool> {
        if !self.optional(name, default) {
            return Ok(default);
        }
        self.propose(name, |_| true, |_| (!default).into());
        self.read(name.into(), "true or false", |value| {
            if let Value::Number(Number::Bool(b)) = value { Some(*b) } else { None }
        })
    }

    /// One of `words`.
    pub fn word(&mut self, name: &'static str, words: &[&'static str]) -> Verdict<&'static str> {
        self.note(|profile| words.iter().for_each(|&word| add(&mut profile.param(name).words, word)));
        self.propose(name, |_| true, |s| words[s.random(words.len())].into());
        let found = self.read(name.into(), "a word", |value| {
            matches!(value, Value::Text(_)).then(|| words.iter().find(|&&word| *value == word.into()))
        })?;
        self.spoil(name, "word", |_| Some("bogus".into()));
        found.copied().ok_or_else(|| Violation::new(name, "word", format!("must be one of {words:?}")))
    }

    /// One of `words`, of which the first is the default. Plain calls give any of them.
    pub fn choice(&mut self, name: &'static str, words: &[&'static str]) -> Verdict<&'static str> {
        if self.usual(name, words[0]) { self.word(name, words) } else { Ok(words[0]) }
    }

    /// A real number that may be left out, drawn from `usual`.
    pub fn real(&mut self, name: &'static str, default: f64, usual: &[f64]) -> Verdict<f64> {
        if !self.optional(name, default) {
            return Ok(default);
        }
        self.propose(name, |_| true, |s| usual[s.random(usual.len())].into());
        Ok(self.number(name, &[])?.to())
    }

    /// Any integer, drawn from `usual`.
    pub fn any_int(&mut self, key: impl Into<Key>, usual: RangeInclusive<i64>) -> Verdict<i64> {
        let (low, high) = usual.into_inner();
        self.bounded(key.into(), (i64::MIN, i64::MAX), |s| low + s.random((high - low + 1) as usize) as i64)
    }

    /// A shape, whose sizes get the size hazards.
    pub fn sizes(&mut self, name: &'static str) -> Verdict<Shape> {
        // With no tensor before it, it is the shape that a rank hazard is about.
        let draw = self.draw.as_mut().filter(|draw| draw.tensors == 0);
        let rank = draw.and_then(|draw| {
            draw.grant(|hazard| if let Hazard::Rank(rank) = hazard { Some(rank) } else { None })
        });
        let rank = rank.filter(|_| self.given(name).is_none());
        (0..self.list(name, rank.unwrap_or(0)..=rank.unwrap_or(usize::MAX))?)
            .map(|dim| self.count((name, dim), ..))
            .collect()
    }

    /// A dim that may be left out.
    pub fn dim_or(&mut self, name: &'static str, default: i64, rank: usize) -> Verdict<usize> {
        if self.usual(name, default) {
            return self.dim(name, rank);
        }
        let rank = rank.max(1) as i64;
        self.require(name, "range", (-rank..rank).contains(&default), "has a default that is out of range")?;
        Ok(default.rem_euclid(rank) as usize)
    }

    /// Any number, drawn from `usual`.
    pub fn number(&mut self, name: &'static str, usual: &[Number]) -> Verdict<Number> {
        self.propose(name, |_| true, |s| usual[s.random(usual.len())].into());
        self.read(name.into(), "a number", Value::number)
    }

    /// Any number, drawn to suit a tensor of `dtype`.
    pub fn scalar(&mut self, name: &'static str, dtype: DType) -> Verdict<Number> {
        use Number::{Float, Int};
        let usual: &[Number] = match dtype.kind() {
            Kind::Float => {
                &[Float(2.0), Float(-1.5), Float(0.5), Int(3), Float(0.1), Float(-2.0), Float(0.0)]
            }
            _ if dtype.is_signed() => &[Int(2), Int(-3), Int(5), Int(0)],
            _ => &[Int(2), Int(3), Int(1), Int(0)],
        };
        self.number(name, usual)
    }

    /// One of `dtypes`, drawn as the case's own.
    pub fn dtype(&mut self, name: &'static str, dtypes: DTypes) -> Verdict<DType> {
        let first = self.draw.as_ref().is_some_and(|draw| draw.tensors == 0);
        self.note(|profile| match first {
            true => profile.dtypes = dtypes,
            false => profile.param(name).dtypes = dtypes,
        });
        self.propose(
            name,
            |_| true,
            |s| {
                let Some(draw) = &mut s.draw else { return Value::None };
                let asked = draw.grant(|hazard| {
                    if let Hazard::DType(arg, dtype) = hazard { (arg == name).then_some(dtype) } else { None }
                });
                let any = dtypes.iter().nth(draw.rng.below(dtypes.iter().count()));
                asked.or(first.then_some(draw.wish.dtype)).or(any).map_or(Value::None, Value::DType)
            },
        );
        let dtype = self.read(name.into(), "a dtype", |value| {
            if let Value::DType(dtype) = value { Some(*dtype) } else { None }
        })?;
        if dtypes.contains(dtype) {
            Ok(dtype)
        } else {
            Err(Violation::new(name, "dtype", format!("must be one of {dtypes}")))
        }
    }

    fn bounded(
        &mut self,
        key: Key,
        (low, high): (i64, i64),
        make: impl FnOnce(&mut Self) -> i64,
    ) -> Verdict<i64> {
        let given = self.given(key).and_then(Value::int);
        let valid = |value: &Value| value.int().is_none_or(|i| (low..=high).contains(&i));
        self.propose(key, valid, |s| given.unwrap_or_else(|| make(s)).min(high).max(low).into());
        let value = self.read(key, "an integer", Value::int)?;
        if !(low..=high).contains(&value) {
            let wanted = match high {
                i64::MAX => format!("must be at least {low}, not {value}"),
                _ if low > high => "has no valid value here".into(),
                _ => format!("must be from {low} to {high}, not {value}"),
            };
            return Err(Violation::new(key.name, "range", wanted));
        }
        if low > i64::MIN || high < i64::MAX {
            self.spoil(key, "range", |s| {
                if high == i64::MAX || s.random(3) == 0 { low.checked_sub(1) } else { Some(high + 1) }
                    .map(Value::from)
            });
        }
        Ok(value)
    }

    /// An integer in `range`. Where that has no upper end, it is drawn near the lower.
    pub fn int(&mut self, key: impl Into<Key>, range: RangeInclusive<i64>) -> Verdict<i64> {
        let (low, high) = range.into_inner();
        let top = if high == i64::MAX { low.max(0) + 2 } else { high.max(low) };
        self.bounded(key.into(), (low, high), |s| {
            low.max(-top - 1) + s.random(top.abs_diff(low.max(-top - 1)) as usize + 1) as i64
        })
    }

    /// A count that gets the size hazards.
    pub fn count(&mut self, key: impl Into<Key>, allowed: impl Into<Size>) -> Verdict<usize> {
        let (key, allowed) = (key.into(), allowed.into());
        let range = (allowed.min as i64, allowed.max.try_into().unwrap_or(i64::MAX));
        Ok(self.bounded(key, range, |s| s.free_size(key.name, key.item.unwrap_or(0), allowed) as i64)?
            as usize)
    }

    /// A dim of a tensor of `rank`, returned as a non-negative number. A 0-d tensor counts as 1-d.
    pub fn dim(&mut self, key: impl Into<Key>, rank: usize) -> Verdict<usize> {
        self.dim_outside(key.into(), rank, &[])
    }

    /// A dim of a tensor of `shape`, along which the operator works.
    pub fn along(&mut self, name: &'static str, shape: &[usize]) -> Verdict<usize> {
        let dim = self.dim(name, shape.len())?;
        self.works_along(shape.get(dim).copied().unwrap_or(1));
        Ok(dim)
    }

    fn dim_outside(&mut self, key: Key, rank: usize, taken: &[usize]) -> Verdict<usize> {
        let rank = rank.max(1);
        self.note(|profile| profile.param(key.name).is_dim = true);
        let dim = self.bounded(key, (-(rank as i64), rank as i64 - 1), |s| {
            let Some(draw) = &mut s.draw else { return 0 };
            let asked = draw.grant(|hazard| {
                if let Hazard::Along(back) = hazard {
                    (rank - 1).checked_sub(back).filter(|dim| !taken.contains(dim))
                } else {
                    None
                }
            });
            let free: Shape = (0..rank).filter(|dim| !taken.contains(dim)).collect();
            let dim = asked.unwrap_or_else(|| draw.rng.pick(&free)) as i64;
            if draw.has(Hazard::NegativeDims) || (draw.has(Hazard::Params) && draw.rng.one_in(3)) {
                dim - rank as i64
            } else {
                dim
            }
        })?;
        Ok(dim.rem_euclid(rank as i64) as usize)
    }

    /// A list of different dims of a tensor of `rank`. One integer counts as a list of one.
    pub fn dims(
        &mut self,
        name: &'static str,
        rank: usize,
        count: impl RangeBounds<usize>,
    ) -> Verdict<Shape> {
        let (min, max) = limits(count);
        let most = max.min(rank.max(1)).max(min);
        let several =
            self.draw.as_mut().is_some_and(|draw| draw.has(Hazard::Params) || draw.has(Hazard::Toggle(name)));
        let usual = if several { min.max(1) + self.random(most + 1 - min.max(1).min(most)) } else { 1 };
        let count = self.list_of(name, (min, if self.repairs() { most } else { max }), usual)?;
        let mut dims = Shape::new();
        for item in 0..count {
            let mut dim = self.dim_outside((name, item).into(), rank, &dims)?;
            if dims.contains(&dim) {
                let unused = (0..rank).find(|dim| !dims.contains(dim)).filter(|_| self.repairs());
                dim = unused.ok_or_else(|| Violation::new(name, "repeat", "must not name a dim twice"))?;
                self.put((name, item).into(), dim.into());
            }
            dims.push(dim);
        }
        if let Some(&first) = dims.first() {
            // A list of fixed length repeats in its last place, any other in one more.
            let place = if min == max { count - 1 } else { count };
            self.spoil((name, place), "repeat", |s| {
                Some((first as i64 - (s.random(2) * rank.max(1)) as i64).into())
            });
        }
        Ok(dims)
    }

    /// A list, whose length it returns. Declare each item next, by `(name, index)`.
    pub fn list(&mut self, name: &'static str, length: impl RangeBounds<usize>) -> Verdict<usize> {
        let (min, max) = limits(length);
        let wild = self.draw.as_ref().is_some_and(|draw| draw.is_wild());
        let usual = if wild { min + self.random(4) } else { min.max(1) + self.random(3) };
        let count = self.list_of(name, (min, max), usual)?;
        if let Some(draw) = &mut self.draw {
            draw.favoured = (!draw.wish.is_row && !draw.rng.one_in(3)).then(|| draw.rng.below(count));
        }
        Ok(count)
    }

    fn list_of(&mut self, name: &'static str, (min, max): (usize, usize), usual: usize) -> Verdict<usize> {
        self.note(|profile| _ = profile.param(name));
        let given = self.given(name).map(|value| value.items().len());
        let count = match given {
            Some(count) if (min..=max).contains(&count) => return Ok(count),
            Some(count) if !self.repairs() => {
                return Err(Violation::new(
                    name,
                    "length",
                    format!("must have {} items, not {count}", Size::from(min..=max).describe()),
                ));
            }
            None if self.draw.is_none() => {
                return Err(Violation::new(name, "type", "is missing: it takes a list"));
            }
            _ => given.unwrap_or(usual).clamp(min, max),
        };
        let kept =
            self.given(name).map_or(Vec::new(), |value| value.items().iter().take(count).cloned().collect());
        self.put(name.into(), Value::List(kept));
        Ok(count)
    }

    /// One integer for each of `dims` dims, or one for them all, each at least `min`.
    pub fn per_dim(
        &mut self,
        name: &'static str,
        dims: usize,
        min: i64,
        max: impl Fn(usize) -> i64,
    ) -> Verdict<Shape> {
        let count = if self.given(name).is_some_and(|value| value.items().len() == 1) {
            1
        } else {
            self.list(name, dims..=dims)?
        };
        let value = |dim: usize| {
            self.bounded((name, dim % count).into(), (min, max(dim)), |s| min + s.random(3) as i64)
        };
        (0..dims).map(value).map(|value| Ok(value?.min(Rule::HUGE) as usize)).collect()
    }

    /// As [`per_dim`](Self::per_dim), for an argument whose default is its least value.
    pub fn optional_per_dim(
        &mut self,
        name: &'static str,
        dims: usize,
        default: usize,
        max: impl Fn(usize) -> i64,
    ) -> Verdict<Shape> {
        if self.optional(name, default) {
            self.per_dim(name, dims, default as i64, max)
        } else {
            Ok(Shape::from_iter(std::iter::repeat_n(default, dims)))
        }
    }
}
