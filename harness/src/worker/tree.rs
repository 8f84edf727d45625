//! A worker and the processes below it, such as a launcher script and the interpreter that it starts.

use std::{
    io,
    time::{Duration, Instant},
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Listing all processes takes milliseconds, so it is done at most this often.
const SCAN_INTERVAL: Duration = Duration::from_millis(250);

/// Kills the process group that `leader` leads.
pub(super) fn kill_group(leader: u32) {
    // SAFETY: it sends a signal and touches no memory.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}

pub(super) struct ProcessTree {
    root: Pid,
    members: Vec<Pid>,
    system: System,
    last_scan: Option<Instant>,
}

impl ProcessTree {
    pub fn new(root: u32) -> io::Result<ProcessTree> {
        let system = System::new().map_err(io::Error::other)?;
        Ok(ProcessTree { root: Pid::from_u32(root), members: Vec::new(), system, last_scan: None })
    }

    /// Finds the root's descendants.
    pub fn scan(&mut self) {
        let refresh = ProcessRefreshKind::nothing().without_tasks();
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, refresh);
        self.members = vec![self.root];
        let mut next_index = 0;
        while let Some(&parent) = self.members.get(next_index) {
            let children = self.system.processes().values().filter(|child| child.parent() == Some(parent));
            self.members.extend(children.map(|child| child.pid()));
            next_index += 1;
        }
        self.last_scan = Some(Instant::now());
    }

    /// Returns the sum of the members' resident memory, in bytes.
    pub fn measure_memory(&mut self) -> u64 {
        if self.last_scan.is_none_or(|time| time.elapsed() > SCAN_INTERVAL) {
            self.scan();
        }
        let refresh = ProcessRefreshKind::nothing().without_tasks().with_memory();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&self.members), true, refresh);
        self.members.iter().filter_map(|&id| Some(self.system.process(id)?.memory())).sum()
    }

    /// Kills the root's process group, and the groups that its descendants have made, as `timeout` does.
    pub fn kill(&mut self) {
        self.scan();
        self.members.iter().for_each(|member| kill_group(member.as_u32()));
    }
}
