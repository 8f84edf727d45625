//! An operator's rule as proptest strategies.

use std::fmt;

use opconform_samples::{Call, Rng};
use proptest::{
    prelude::*,
    strategy::{NewTree, ValueTree},
    test_runner::TestRunner,
};

use crate::{Checked, OpInfo, Shrinker};

struct Calls<'a> {
    op: &'a OpInfo,
    valid: bool,
}

struct Tree<'a> {
    shrinker: Shrinker<'a>,
    /// A simpler call that the test has yet to pass or fail.
    trial: Option<Checked>,
}

impl OpInfo {
    /// Valid calls, which shrink to valid calls.
    pub fn valid_calls(&self) -> impl Strategy<Value = Call> {
        Calls { op: self, valid: true }
    }

    /// Calls that are one step from a valid one, and shrink without changing the constraint they break.
    /// It rejects every draw for an operator that refuses nothing.
    pub fn invalid_calls(&self) -> impl Strategy<Value = Call> {
        Calls { op: self, valid: false }
    }
}

impl fmt::Debug for Calls<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} calls of {}", if self.valid { "valid" } else { "invalid" }, self.op.name())
    }
}

impl<'a> Strategy for Calls<'a> {
    type Tree = Tree<'a>;
    type Value = Call;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let seed = any::<u64>().new_tree(runner)?.current();
        let call =
            self.op.fuzz(self.valid, &mut Rng::new(seed)).ok_or_else(|| format!("there are no {self:?}"))?;
        Ok(Tree { shrinker: Shrinker::new(self.op, call), trial: None })
    }
}

impl ValueTree for Tree<'_> {
    type Value = Call;

    fn current(&self) -> Call {
        self.trial.as_ref().unwrap_or(self.shrinker.best()).call.clone()
    }

    fn simplify(&mut self) -> bool {
        if let Some(failed) = self.trial.take() {
            self.shrinker.accept(failed);
        }
        self.trial = self.shrinker.propose();
        self.trial.is_some()
    }

    fn complicate(&mut self) -> bool {
        let passed = self.trial.take().is_some();
        if passed {
            self.trial = self.shrinker.propose();
        }
        passed
    }
}
