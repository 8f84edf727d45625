//! The `results` table of an expectations file: the outcome of each case when `baseline` last ran.
//!
//! Ids would take a hundred times the space, so a series stores outcomes in the order of its operator's plan,
//! with a hash of the ids that shows when the plan has changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use flate2::{
    Compression,
    read::{ZlibDecoder, ZlibEncoder},
};
use opconform_opinfo::{OpInfo, Tier};
use opconform_samples::stable_hash;
use serde::{Deserialize, Serialize};

use super::RecordedOutcome;
use crate::{Library, case::without_kernel, case_file};

/// The seed at which the catalogue's results are recorded.
pub(crate) const RECORDED_SEED: u64 = 0;

/// No outcome takes more bytes than this before compression.
const MAX_OUTCOME_BYTES: usize = 16;

/// A list of cases whose results are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Quick,
    /// The cases of the full tier that the quick tier lacks.
    Full,
    Llm,
}

impl Section {
    pub const ALL: [Section; 3] = [Section::Quick, Section::Full, Section::Llm];

    /// Returns the ids of the cases of `op`, on its default kernel.
    pub fn list_ids(self, op: &OpInfo) -> Vec<String> {
        let list_planned = |tier, start| op.plan(tier)[start..].iter().map(|plan| plan.id(op)).collect();
        match self {
            Section::Quick => list_planned(Tier::Quick, 0),
            Section::Full => list_planned(Tier::Full, op.plan(Tier::Quick).len()),
            Section::Llm => case_file::list_llm_ids(op.name()),
        }
    }
}

/// The outcomes of one operator's cases on one kernel, as `COUNTS; ID_HASH; DATA`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Series(String);

/// Why a series gives no outcomes.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SeriesError {
    #[error("the operator's cases have changed since its results were recorded")]
    Outdated,
    #[error("its recorded results are damaged")]
    Damaged,
}

fn hash_ids(ids: &[String]) -> String {
    format!("{:08x}", ids.iter().fold(0, |hash, id| stable_hash(id, hash)) as u32)
}

impl Series {
    pub fn encode(ids: &[String], outcomes: &[RecordedOutcome]) -> Series {
        let count =
            |holds: fn(RecordedOutcome) -> bool| outcomes.iter().filter(|&&outcome| holds(outcome)).count();
        let passed = count(RecordedOutcome::is_pass);
        let failed = count(RecordedOutcome::has_run) - passed;
        let skipped = count(|outcome| outcome == RecordedOutcome::Skip);
        let bytes = postcard::to_vec(outcomes).expect("outcomes serialise");
        let mut compressed = Vec::new();
        ZlibEncoder::new(&bytes[..], Compression::best())
            .read_to_end(&mut compressed)
            .expect("it is in memory");
        let data = BASE64_STANDARD_NO_PAD.encode(compressed);
        Series(format!("{passed} passed, {failed} failed, {skipped} skipped; {}; {data}", hash_ids(ids)))
    }

    /// Returns the outcome of each of `ids`.
    pub fn decode(&self, ids: &[String]) -> Result<Vec<RecordedOutcome>, SeriesError> {
        let [_, id_hash, data] = self.0.split("; ").collect::<Vec<_>>()[..] else {
            return Err(SeriesError::Damaged);
        };
        if id_hash != hash_ids(ids) {
            return Err(SeriesError::Outdated);
        }
        let compressed = BASE64_STANDARD_NO_PAD.decode(data).map_err(|_| SeriesError::Damaged)?;
        let max_length = (ids.len() + 1) * MAX_OUTCOME_BYTES;
        let mut bytes = Vec::new();
        let mut decoder = ZlibDecoder::new(&compressed[..]).take(max_length as u64);
        decoder.read_to_end(&mut bytes).map_err(|_| SeriesError::Damaged)?;
        let outcomes = postcard::from_bytes::<Vec<RecordedOutcome>>(&bytes).ok();
        outcomes.filter(|outcomes| outcomes.len() == ids.len()).ok_or(SeriesError::Damaged)
    }
}

/// Series by operator, with `@KERNEL` after the name for all but the default kernel.
type SeriesMap = BTreeMap<String, Series>;

/// The results on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DeviceResults {
    /// The device of each recorded run, with its processor features.
    pub recorded_on: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    quick: SeriesMap,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    full: SeriesMap,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    llm: SeriesMap,
}

impl DeviceResults {
    /// Returns the key of a library's results in the `results` table.
    pub fn get_key(library: &Library) -> &str {
        match library.split_device().0 {
            "" => "default",
            name => name,
        }
    }

    /// Returns each series of `op` in a section, with the suffix that its ids have.
    pub fn list_series<'a>(
        &'a self,
        section: Section,
        op: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Series)> {
        let map = match section {
            Section::Quick => &self.quick,
            Section::Full => &self.full,
            Section::Llm => &self.llm,
        };
        map.iter()
            .filter_map(move |(key, series)| Some((key.strip_prefix(op)?, series)))
            .filter(|(suffix, _)| suffix.is_empty() || suffix.starts_with('@'))
    }

    /// Returns how many series of the catalogue's cases it has.
    pub fn count_series(&self) -> usize {
        self.quick.len() + self.full.len()
    }

    /// Removes each series of `op` whose id suffix `is_kept` refuses, and returns their keys.
    pub fn remove_kernels(&mut self, op: &str, is_kept: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let is_removed =
            |key: &String, _: &mut Series| without_kernel(key) == op && !is_kept(&key[op.len()..]);
        let sections = [&mut self.quick, &mut self.full, &mut self.llm];
        sections.into_iter().flat_map(|map| map.extract_if(.., &is_removed).map(|(key, _)| key)).collect()
    }

    pub fn get_section_mut(&mut self, section: Section) -> &mut SeriesMap {
        match section {
            Section::Quick => &mut self.quick,
            Section::Full => &mut self.full,
            Section::Llm => &mut self.llm,
        }
    }
}

/// Users' files hold this encoding, so it must never change.
#[test]
fn stored_series_decodes() {
    use RecordedOutcome::*;

    use crate::Symptom::*;
    let size = serde_json::from_str(r#"{"factor": 12, "deviation": -3, "wrong_count": 32767}"#).unwrap();
    let symptoms = [Value, Nan, State, NoGradient, Shape, Dtype, Crash, Timeout, Accepted, Panic, Refused];
    let mut expected = vec![NotRun, Skip, Pass, DecomposedPass, NearBound(size), Varies];
    expected.extend(symptoms.map(|symptom| Fail(symptom, size)));
    let ids: Vec<String> = (0..expected.len()).map(|index| format!("neg/f32/draw{index}")).collect();
    let stored = Series(
        "2 passed, 13 failed, 1 skipped; bbe80ca8; eNolyrkRACAMBDGwOfNkZPRfKDDjjZRol2reju7zUElVwcCBI0FAhwETVvIBLz4Z7A".into());
    assert_eq!(stored.decode(&ids).ok(), Some(expected.clone()), "{:?}", Series::encode(&ids, &expected));
}
