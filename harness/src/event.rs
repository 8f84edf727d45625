//! What a run reports, in the order that it happens. `--format json` prints one of these a line.

use std::borrow::Cow;

use opconform_opinfo::{Tier, Traits};
use opconform_samples::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Conventions, Failure, Library, Outcome, Phase, Suite, Symptom,
    case::Check,
    expect::{Charge, Entry, Kind, RegressionKind},
    outcome::Record,
};

pub(crate) const FORMAT: u32 = 1;

type Text = Cow<'static, str>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Event {
    Run(Header),
    Case(Verdict),
    Witness(Witness),
    Stale(Stale),
    Regression(Regression),
    Changes(Changes),
    Uncompared(Uncompared),
    Finding(Finding),
    /// A known failure in its smallest form. Its `entry` is the name of the one that covers it.
    Known(Finding),
    Summary(Summary),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub format: u32,
    pub opconform: String,
    pub seed: u64,
    pub tier: Tier,
    /// The shard's number and how many there are.
    pub shard: Option<(u64, u64)>,
    /// What was selected, so that shards of different runs can be told apart.
    pub selection: String,
    /// Whether it has the forward and gradient cases of its operators, or of its shard of them, with none left out.
    #[serde(default)]
    pub has_whole_operators: bool,
    pub backends: Vec<Started>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Started {
    pub backend: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<Library>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conventions: Option<Conventions>,
    /// Whether it ran as a default, and not because the command named it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_default: bool,
    /// Whether its expectations have entries but no results recorded on its device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_results: bool,
}

/// One case's outcome, and what the expectations make of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub id: String,
    pub op: Text,
    pub backend: Text,
    pub dtype: DType,
    pub check: Check,
    pub tags: Vec<String>,
    pub outcome: Text,
    pub uninformative: bool,
    /// `native` or `decomposed`.
    pub path: Text,
    /// Which kernel ran, where the backend has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Text>,
    /// How many elements its results have.
    pub elements: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_used: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failed>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub varies: bool,
    /// How it is worse than its recorded result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub regression: Option<RegressionKind>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failed {
    pub fails: Symptom,
    pub phase: Phase,
    pub message: String,
    /// The operator that it counts against.
    pub blamed: String,
    /// The name and kind of the entry that covers it.
    pub entry: Option<String>,
    pub kind: Option<Kind>,
    /// Absent where it is infinite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deviation: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrong_elements: Option<usize>,
    /// The call that it counts against, as entries select it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected_by: Option<SelectedBy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SelectedBy {
    pub check: Check,
    pub dtype: DType,
    pub size: usize,
    /// Absent where they are the case's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
}

fn keep_finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

impl Failed {
    fn new(charge: Charge, entry: Option<&Entry>, is_own_call: bool) -> Failed {
        let Charge { op, check, traits, failure } = charge;
        let tags = (!is_own_call).then(|| traits.tags.iter().cloned().collect());
        Failed {
            fails: failure.symptom,
            phase: failure.phase,
            message: failure.message.clone(),
            blamed: op.into(),
            entry: entry.map(|entry| entry.name.clone()),
            kind: entry.map(|entry| entry.kind),
            deviation: keep_finite(failure.deviation),
            wrong_elements: Some(failure.wrong_count),
            selected_by: Some(SelectedBy { check, dtype: traits.dtype, size: traits.size, tags }),
        }
    }
}

impl Verdict {
    /// `entry` is the one that covers the record's failure.
    pub fn new(suite: &Suite, backend: &'static str, record: Record, entry: Option<&Entry>) -> Verdict {
        let charge = Charge::of(suite, &record);
        let failure = charge.map(|charge| Box::new(Failed::new(charge, entry, record.blame.is_none())));
        let outcome = record.outcome.name();
        let (used, uninformative, reason) = match record.outcome {
            Outcome::Pass { used, uninformative } => (Some(used), uninformative, None),
            Outcome::Fail(failure) => {
                (Some(failure.used), false, entry.map(|entry| entry.reason.to_string()))
            }
            Outcome::Skip(reason) => (None, false, Some(reason)),
        };
        Verdict {
            id: record.id,
            op: suite.ops()[record.op].name().into(),
            backend: backend.into(),
            dtype: record.dtype,
            check: record.check,
            tags: record.traits.map_or_else(Vec::new, |traits| traits.tags.into_iter().collect()),
            outcome: outcome.into(),
            uninformative,
            path: if record.decomposed { "decomposed" } else { "native" }.into(),
            kernel: record.kernel,
            elements: record.elements,
            seconds: record.seconds.map(|seconds| seconds.0),
            backend_seconds: record.seconds.map(|seconds| seconds.1),
            bound_used: used.and_then(keep_finite),
            reason,
            failure,
            varies: record.varies,
            regression: None,
        }
    }

    /// Marks it as a regression, which no entry covers.
    pub fn set_regression(&mut self, kind: RegressionKind) {
        self.regression = Some(kind);
        if let Some(failure) = &mut self.failure {
            failure.entry = None;
            failure.kind = None;
            self.reason = None;
        }
    }

    pub fn is_unexpected(&self) -> bool {
        self.varies || self.regression.is_some() || (self.failure.is_some() && self.reason.is_none())
    }

    pub fn is_skip(&self) -> bool {
        self.outcome == "skip"
    }

    pub fn is_decomposed(&self) -> bool {
        self.path == "decomposed"
    }

    /// Returns its failure, as far as a report keeps it.
    pub fn to_failure(&self) -> Option<Failure> {
        let failed = self.failure.as_ref()?;
        Some(Failure {
            phase: failed.phase,
            used: self.bound_used.unwrap_or(f64::INFINITY),
            deviation: failed.deviation.unwrap_or(f64::INFINITY),
            wrong_count: failed.wrong_elements.unwrap_or(0),
            ..Failure::new(failed.fails, failed.message.clone())
        })
    }

    /// Returns the check and traits that entries select its failure by, if the run saved them.
    pub fn to_selection(&self) -> Option<(Check, Traits)> {
        let SelectedBy { check, dtype, size, tags } = self.failure.as_ref()?.selected_by.as_ref()?;
        let tags = tags.as_ref().unwrap_or(&self.tags).iter().cloned().collect();
        Some((*check, Traits { dtype: *dtype, size: *size, tags }))
    }
}

/// An entry's witness, which fails as the entry says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Witness {
    pub entry: String,
    pub case: Verdict,
}

/// Cases of one operator that are worse in one way than their recorded results.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Regression {
    pub backend: String,
    pub op: String,
    pub change: RegressionKind,
    pub cases: u64,
    /// The first of them, its failure or the reason for its skip, and the entry that selects it.
    pub id: String,
    pub message: String,
    pub entry: Option<String>,
    pub rerun: String,
}

/// The changes from the recorded results, of one kind, among the cases of one operator that share a part of their id.
/// A shard reports those that are too few to be a regression, since all shards together may have enough.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub backend: String,
    pub op: String,
    pub change: RegressionKind,
    pub id_part: String,
    pub better_count: u64,
    /// The first change for the worse. Its `cases` counts them all.
    pub worse: Option<Regression>,
}

/// Something that was named and compared no case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Uncompared {
    pub backend: Option<String>,
    pub subject: String,
    pub why: String,
    /// Whether this shard had no case of it. It then fails only a merge in which no shard had one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_to_other_shards: bool,
}

/// An entry whose witness no longer fails as it says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stale {
    pub backend: String,
    pub entry: String,
    pub why: String,
}

/// Unexpected failures that share a trigger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub backend: String,
    pub op: String,
    pub check: Check,
    pub fails: Symptom,
    pub phase: Phase,
    /// Whether it is off by a few roundings only.
    pub slight: bool,
    /// The most times its bound that any of them is off by, if that is finite.
    pub bound_used: Option<f64>,
    pub cases: u64,
    pub trigger: String,
    /// The first of them, and how it failed.
    pub id: String,
    pub message: String,
    /// The smallest call that fails alike, and how.
    pub smallest: String,
    pub smallest_message: String,
    /// The commands that rerun the first case and explain it.
    pub rerun: String,
    pub explain: String,
    /// An expectation that would cover them, with its reason left blank.
    pub entry: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<String>,
}

impl Finding {
    pub fn title(&self) -> String {
        let how = if self.slight { "slightly off" } else { self.fails.describe() };
        let phase =
            if self.phase == Phase::Call { String::new() } else { format!(" in {}", self.phase.name()) };
        format!("{} {} ({}): {how}{phase}", self.backend, self.op, self.check.name())
    }
    /// Orders findings from the most severe.
    pub fn rank(&self, other: &Finding) -> std::cmp::Ordering {
        let key = |finding: &Finding| {
            (finding.slight, finding.fails, !finding.trigger.starts_with(crate::triage::PLAIN))
        };
        let used = |finding: &Finding| finding.bound_used.unwrap_or(f64::INFINITY);
        key(self).cmp(&key(other)).then(used(other).total_cmp(&used(self)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub cases: u64,
    pub passed: u64,
    pub uninformative: u64,
    pub known: u64,
    pub untriaged: u64,
    pub skipped: u64,
    pub unexpected: u64,
}

impl Counts {
    pub fn add(&mut self, verdict: &Verdict) {
        self.cases += 1;
        *match &verdict.failure {
            _ if verdict.is_unexpected() => &mut self.unexpected,
            Some(failure) if failure.kind == Some(Kind::Untriaged) => &mut self.untriaged,
            Some(_) => &mut self.known,
            None if verdict.is_skip() => &mut self.skipped,
            None if verdict.uninformative => &mut self.uninformative,
            None => &mut self.passed,
        } += 1;
    }

    pub fn compared(&self) -> u64 {
        self.cases - self.skipped - self.uninformative
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    #[serde(flatten)]
    pub counts: Counts,
    pub stale: u64,
    #[serde(default)]
    pub regressions: u64,
    #[serde(default)]
    pub uncompared: u64,
    /// How many backends could not start.
    #[serde(default)]
    pub unavailable: u64,
    /// Why the run ended before its last case, if it did.
    pub stopped: Option<String>,
    pub exit_code: u8,
}

impl Summary {
    pub fn word(&self) -> &'static str {
        match self.exit_code {
            0 => "ok",
            2 if self.counts.cases == 0 => "nothing was selected",
            2 if self.counts.compared() == 0 => "nothing was compared",
            2 => "not everything was compared",
            3 => "a backend is unavailable",
            _ => "FAILED",
        }
    }

    pub fn totals(&self) -> String {
        let Counts { passed, known, untriaged, skipped, unexpected, uninformative, .. } = self.counts;
        let rare = [
            (untriaged, "untriaged"),
            (uninformative, "uninformative"),
            (self.stale, "stale"),
            (self.regressions, "regressions"),
        ];
        let rare: String = rare
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(", {count} {what}"))
            .collect();
        format!("{passed} passed, {known} known failures, {skipped} skipped{rare}, {unexpected} unexpected")
    }

    /// Counts an event.
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Case(verdict) => self.counts.add(verdict),
            Event::Stale(_) => self.stale += 1,
            Event::Regression(_) => self.regressions += 1,
            Event::Uncompared(event) => self.uncompared += u64::from(!event.left_to_other_shards),
            Event::Run(header) => {
                self.unavailable =
                    header.backends.iter().filter(|started| started.library.is_none()).count() as u64;
            }
            _ => {}
        }
    }

    /// Settles the exit code.
    pub fn close(mut self, interrupted: bool) -> Summary {
        self.exit_code = match () {
            () if interrupted => crate::interrupt::EXIT_CODE,
            () if self.counts.unexpected + self.stale + self.regressions > 0 || self.stopped.is_some() => 1,
            () if self.unavailable > 0 => 3,
            () if self.counts.compared() == 0 || self.uncompared > 0 => 2,
            () => 0,
        };
        self
    }
}
