//! Which cases an entry or a command line means.

use opconform_opinfo::Traits;
use opconform_samples::DType;
use serde::{Deserialize, Serialize};

use crate::case::Check;

/// Each list that is not empty narrows the selection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selector {
    pub ops: Vec<String>,
    pub dtypes: Vec<DType>,
    pub checks: Vec<Check>,
    pub all_tags: Vec<String>,
    pub any_tags: Vec<String>,
    pub no_tags: Vec<String>,
    pub min_size: Option<usize>,
    pub max_size: Option<usize>,
}

impl Selector {
    pub fn names(&self, op: &str) -> bool {
        self.ops.is_empty() || self.ops.iter().any(|name| name == op)
    }

    pub fn allows_dtype(&self, dtype: DType) -> bool {
        self.dtypes.is_empty() || self.dtypes.contains(&dtype)
    }

    pub fn allows_check(&self, check: Check) -> bool {
        self.checks.is_empty() || self.checks.contains(&check)
    }

    pub fn tags(&self) -> impl Iterator<Item = &String> {
        self.all_tags.iter().chain(&self.any_tags).chain(&self.no_tags)
    }

    pub fn selects(&self, op: &str, check: Check, traits: &Traits) -> bool {
        let has = |tag: &String| traits.tags.contains(tag);
        self.names(op)
            && self.allows_dtype(traits.dtype)
            && self.allows_check(check)
            && self.all_tags.iter().all(has)
            && (self.any_tags.is_empty() || self.any_tags.iter().any(has))
            && !self.no_tags.iter().any(has)
            && (self.min_size.unwrap_or(0)..=self.max_size.unwrap_or(usize::MAX)).contains(&traits.size)
    }
}
