//! Places the temporary tensors in one block of memory. Those that are never alive together share it.

use std::cmp::Reverse;

use super::program::{Home, Program};

pub(super) struct Arena {
    /// For each buffer of the program, in bytes.
    pub(super) starts: Vec<usize>,
    pub(super) bytes: usize,
}

/// Larger tensors start on a cache line.
pub(super) fn alignment(bytes: usize) -> usize {
    if bytes >= 1024 { 64 } else { 8 }
}

impl Arena {
    /// The largest goes first, into the lowest gap that is free for its whole life.
    pub(super) fn of(program: &Program, reuses: bool) -> Arena {
        let mut lives: Vec<Option<[usize; 2]>> = vec![None; program.buffers.len()];
        for (time, call) in program.calls.iter().enumerate() {
            for &(buffer, _) in &call.arguments {
                lives[buffer].get_or_insert([time; 2])[1] = time;
            }
        }
        let is_here = |buffer: &usize| matches!(program.buffers[*buffer].home, Home::Arena);
        let mut waiting: Vec<_> =
            (0..lives.len()).filter(is_here).filter_map(|it| Some((it, lives[it]?))).collect();
        waiting.sort_by_key(|&(buffer, _)| Reverse(program.buffers[buffer].bytes()));
        let mut arena = Arena { starts: vec![0; lives.len()], bytes: 0 };
        // Sorted by their starts.
        let mut placed: Vec<([usize; 2], [usize; 2])> = Vec::new();
        for (buffer, [first, last]) in waiting {
            let (size, mut start) = (program.buffers[buffer].bytes(), 0usize);
            let rivals =
                placed.iter().filter(|(_, life)| !reuses || life[0] <= last && first <= life[1]);
            for &([from, to], _) in rivals {
                if start + size <= from {
                    break;
                }
                start = start.max(to.next_multiple_of(alignment(size)));
            }
            let place = placed.partition_point(|([from, _], _)| *from <= start);
            placed.insert(place, ([start, start + size], [first, last]));
            (arena.starts[buffer], arena.bytes) = (start, arena.bytes.max(start + size));
        }
        // C has no empty arrays.
        arena.bytes = arena.bytes.max(1).next_multiple_of(8);
        arena
    }
}
