//! The TOML form of expectations.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail};
use opconform_samples::DType;
use regex::Regex;
use serde::{Deserialize, Deserializer, de::IntoDeserializer};
use toml::Spanned;

use super::{Cause, DeviceResults, Entry, Expectations, Kind, Limits, Selector};
use crate::{Phase, Reason, Suite, Symptom, case::Check, case_file, files, suite::Expected};

/// The newest format. Each has every key of the one before it.
pub(super) const FORMAT: u32 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: Option<u32>,
    #[serde(default)]
    expect: Vec<Spanned<Written>>,
    #[serde(default)]
    results: BTreeMap<String, Arc<DeviceResults>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Option<String>,
    same_cause_as: Option<String>,
    kind: Kind,
    reason: Reason,
    op: List<String>,
    #[serde(default)]
    dtype: List<DType>,
    #[serde(default)]
    check: List<Check>,
    #[serde(default)]
    tags: List<String>,
    #[serde(default)]
    any_tags: List<String>,
    #[serde(default)]
    no_tags: List<String>,
    min_size: Option<usize>,
    max_size: Option<usize>,
    #[serde(default)]
    version: List<String>,
    #[serde(default)]
    device: List<String>,
    #[serde(default)]
    features: List<String>,
    #[serde(default)]
    no_features: List<String>,
    #[serde(default)]
    fails: List<Symptom>,
    #[serde(default)]
    phase: List<Phase>,
    message: Option<String>,
    factor: Option<f64>,
    deviation: Option<f64>,
    #[serde(default)]
    varies: bool,
    witness: Option<String>,
    // These three are for readers, and change no verdict.
    #[serde(rename = "observed")]
    _observed: Option<String>,
    #[serde(rename = "source")]
    _source: Option<String>,
    #[serde(rename = "upstream")]
    _upstream: Option<String>,
}

/// One word, or a list of them.
struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(words) if words.is_empty() => {
                return Err(serde::de::Error::custom(
                    "an empty list selects nothing; leave the key out to select everything",
                ));
            }
            toml::Value::Array(words) => words,
            word => vec![word],
        };
        let read = |word: toml::Value| {
            T::deserialize(
                word.as_str()
                    .ok_or_else(|| serde::de::Error::custom(format!("{word} must be in quotes")))?
                    .into_deserializer(),
            )
        };
        words.into_iter().map(read).collect::<Result<_, _>>().map(List)
    }
}

impl Written {
    fn entry(self, suite: &Suite, line: usize, needs_witness: bool) -> Result<Entry, String> {
        let ops: Vec<_> = suite.matching(&self.op.0)?.into_iter().map(|place| suite.ops()[place]).collect();
        let selector = Selector {
            ops: ops.iter().map(|op| op.name().into()).collect(),
            dtypes: self.dtype.0,
            checks: self.check.0,
            all_tags: self.tags.0,
            any_tags: self.any_tags.0,
            no_tags: self.no_tags.0,
            min_size: self.min_size,
            max_size: self.max_size,
        };
        selector.tags().try_for_each(|tag| suite.check_tag(tag, &ops))?;
        let fails = if self.kind == Kind::Imprecise && self.fails.0.is_empty() {
            vec![Symptom::Value]
        } else {
            self.fails.0
        };
        let mistake = match self.kind {
            Kind::Skip
                if !fails.is_empty()
                    || self.witness.is_some()
                    || self.message.is_some()
                    || self.factor.is_some()
                    || self.deviation.is_some() =>
            {
                "a `skip` does not run, so it takes no `fails`, `message`, `factor`, `deviation` or `witness`"
            }
            Kind::Skip => "",
            _ if fails.is_empty() => "the entry needs `fails`, to pin how its cases fail",
            Kind::Imprecise if fails != [Symptom::Value] || self.factor.is_none() => {
                "an `imprecise` entry needs a `factor`, and fails by `value` only"
            }
            Kind::Unsupported if !fails.iter().all(|symptom| symptom.quotes_library()) => {
                "an `unsupported` entry is for a missing feature: `fails` must be \"refused\" or \"panic\""
            }
            _ if self.factor.is_some_and(|factor| !(factor > 1.0 && factor.is_finite())) => {
                "`factor` must be a finite number above 1"
            }
            _ if self.deviation.is_some_and(|deviation| !(deviation > 0.0 && deviation.is_finite())) => {
                "`deviation` must be a finite number above 0"
            }
            _ if self.witness.is_none() && needs_witness => {
                "the entry needs a `witness`; the `witness` command writes one"
            }
            _ => "",
        };
        if !mistake.is_empty() {
            return Err(mistake.into());
        }
        let name = self
            .name
            .or((self.kind == Kind::Skip).then(|| format!("skip-{line}")))
            .ok_or("the entry needs a `name`")?;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(format!(
                "the name {name:?} must be letters, digits, `-` and `_`: it names a snapshot file"
            ));
        }
        let witness = self
            .witness
            .map(|line| case_file::parse(suite, &line))
            .transpose()
            .map_err(|why| format!("`witness`: {why}"))?;
        let witness = witness
            .map(|case| crate::case::Case { id: format!("{}/witness/{name}", case.op.name()), ..case });
        let message = self
            .message
            .map(|pattern| Regex::new(&pattern))
            .transpose()
            .map_err(|error| format!("`message`: {error}"))?;
        let cause = Cause {
            selector,
            fails,
            phases: if self.phase.0.is_empty() { vec![Phase::Call] } else { self.phase.0 },
            message,
            limits: Limits { factor: self.factor, deviation: self.deviation },
        };
        Ok(Entry {
            name,
            kind: self.kind,
            reason: self.reason,
            cause,
            witness,
            versions: self.version.0,
            devices: self.device.0,
            features: self.features.0,
            no_features: self.no_features.0,
            varies: self.varies,
        })
    }
}

impl Expectations {
    /// Reads expectations. An error names `origin` and the line.
    pub fn parse(suite: &Suite, origin: &str, text: &str, needs_witness: bool) -> Result<Expectations> {
        let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
        let file: File = toml::from_str(text).map_err(|error| {
            anyhow!("{origin}:{}: {}", error.span().map_or(1, |span| line_at(span.start)), error.message())
        })?;
        if let Some(format) = file.format.filter(|format| !(1..=FORMAT).contains(format)) {
            bail!("{origin} is in format {format}, and this release reads formats 1 to {FORMAT}");
        }
        let causes: HashSet<_> = (file.expect.iter().map(Spanned::get_ref))
            .filter(|written| written.same_cause_as.is_none())
            .filter_map(|written| written.name.clone())
            .collect();
        let (mut entries, mut names, mut line, mut counted) = (Vec::new(), HashSet::new(), 1, 0);
        for written in file.expect {
            line += text[counted..written.span().start].matches('\n').count();
            counted = written.span().start;
            if let Some(other) =
                written.get_ref().same_cause_as.as_ref().filter(|&other| !causes.contains(other))
            {
                bail!(
                    "{origin}:{line}: `same_cause_as` must name an entry that has no such key, and `{other}` is not one"
                );
            }
            let entry = written
                .into_inner()
                .entry(suite, line, needs_witness)
                .map_err(|why| anyhow!("{origin}:{line}: {why}"))?;
            if !names.insert(entry.name.clone()) {
                bail!("{origin}:{line}: the name `{}` is used twice", entry.name);
            }
            entries.push(entry);
        }
        Ok(Expectations { entries, results: file.results })
    }

    pub fn load(
        suite: &Suite,
        backend: &str,
        source: &Expected,
        needs_witness: bool,
    ) -> Result<Expectations> {
        match source {
            Expected::Embedded(text) => {
                Expectations::parse(suite, &format!("{backend}'s expectations"), text, needs_witness)
            }
            Expected::File(path) if path.exists() => {
                Expectations::parse(suite, &path.display().to_string(), &files::read(path)?, needs_witness)
            }
            _ => Ok(Expectations::default()),
        }
    }
}
