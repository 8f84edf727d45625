//! A few words of shared memory, where a worker leaves word of what it is doing for when it dies.

use std::{
    fs::File,
    io,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use memmap2::MmapRaw;

use crate::Phase;

static OWN: OnceLock<Marker> = OnceLock::new();

pub(super) struct Marker(MmapRaw);

#[repr(C)]
struct Words {
    /// One more than the place of the case in hand.
    case: AtomicU64,
    phase: AtomicU64,
    /// Changes whenever either of those is set.
    tick: AtomicU64,
}

impl Marker {
    pub fn map(file: &File) -> io::Result<Marker> {
        file.set_len(size_of::<Words>() as u64)?;
        MmapRaw::map_raw(file).map(Marker)
    }

    fn words(&self) -> &Words {
        // SAFETY: the mapping is page-aligned, as long as `Words`, and only ever accessed atomically.
        unsafe { &*self.0.as_ptr().cast() }
    }

    pub fn adopt(self) {
        let _ = OWN.set(self);
    }

    pub fn case(&self) -> Option<usize> {
        (self.words().case.load(Relaxed) as usize).checked_sub(1)
    }

    pub fn clear(&self) {
        self.words().case.store(0, Relaxed);
    }

    pub fn phase(&self) -> Phase {
        Phase::ALL.get(self.words().phase.load(Relaxed) as usize).copied().unwrap_or_default()
    }

    pub fn tick(&self) -> u64 {
        self.words().tick.load(Relaxed)
    }
}

pub(super) fn mark_case(place: usize) {
    if let Some(marker) = OWN.get() {
        marker.words().case.store(place as u64 + 1, Relaxed);
    }
    mark_phase(Phase::Reference);
}

pub(crate) fn mark_phase(phase: Phase) {
    if let Some(words) = OWN.get().map(Marker::words) {
        words.phase.store(phase as u64, Relaxed);
        words.tick.store(words.tick.load(Relaxed) + 1, Relaxed);
    }
}
