//! The share of faults that still fail a run when a real backend's bundled expectations are in force.

use std::sync::Mutex;

use opconform::{
    Suite, Tester,
    masking::{BackendRun, FaultEffect},
};
use rayon::prelude::*;

use crate::{
    backend::{Faulty, Op},
    planted,
};

/// The share that must be caught at a seed whose results are not recorded. At seed 0, all must be.
const MIN_UNRECORDED_SHARE: f64 = 0.99;

/// Prints the score and each masked fault, and returns whether the score meets its target.
pub fn measure_masking(suite: &Suite, ops: &[Op], backend: &str, seed: u64) -> Result<bool, String> {
    let backend_run = Mutex::new(BackendRun::start(suite, backend, seed)?);
    let measure_op = |&op: &Op| -> Result<Vec<(String, FaultEffect)>, String> {
        let operator_run = backend_run.lock().expect("no holder of the lock panics").run_operator(op)?;
        if !operator_run.has_native_passes() {
            return Ok(Vec::new());
        }
        let effects = planted::list_applicable(op).into_iter().map(|fault| {
            let label = format!("{}: {}", op.name(), fault.name);
            (label, operator_run.apply_fault(&mut Tester::new(suite, Faulty::new(op, fault))))
        });
        Ok(effects.collect())
    };
    let effects: Vec<Vec<_>> = ops.par_iter().with_max_len(1).map(measure_op).collect::<Result<_, _>>()?;

    let (mut harmless_count, mut caught_count, mut masked_count) = (0, 0, 0);
    for (label, effect) in effects.iter().flatten() {
        match effect {
            FaultEffect::Harmless => harmless_count += 1,
            FaultEffect::Caught => caught_count += 1,
            FaultEffect::Masked { id, entry } => {
                masked_count += 1;
                println!("MASKED by `{entry}`: {label}, as in {id}");
            }
        }
    }
    let harmful_count = caught_count + masked_count;
    let share = f64::from(caught_count) / f64::from(harmful_count);
    println!(
        "{backend}, seed {seed}: {caught_count} of {harmful_count} faults fail the run ({:.2}%); \
         {harmless_count} more make no passing case clearly wrong",
        100.0 * share
    );
    Ok(share >= if seed == 0 { 1.0 } else { MIN_UNRECORDED_SHARE })
}
