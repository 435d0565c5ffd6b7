//! Which sets of inputs are tried, and how many.

use onnxsmith_ambient::progress;
use onnxsmith_ops::interpreter::Values;

use crate::bounds::Bounds;
use crate::generate::{FIRST_LONG_TRIAL, Generator};

/// Generated inputs are tried until this many sets have run, or two have and the budget is spent.
pub(crate) const MOST_INPUT_SETS: usize = 12;
pub(crate) const TOTAL_OPERATIONS: u64 = 150_000_000_000;

/// Whether no further set is tried, after so many have run and have been tried.
pub(crate) fn is_enough(
    (ran, most): (usize, usize),
    tried: u64,
    operations: u64,
    is_steered: bool,
) -> bool {
    let is_late = tried >= FIRST_LONG_TRIAL as u64;
    // The long sets are a last resort. The steered ones of that age are a search, which may not pay.
    let most = if is_late && !is_steered { 1 } else { most };
    let is_patient = ran < 2 && !(is_late && is_steered);
    ran >= most || operations >= TOTAL_OPERATIONS * if is_patient { 20 } else { 1 }
}

pub(crate) fn input_sets<'a>(
    given: Option<Values>,
    generator: &'a Generator,
    bounds: Option<&'a Bounds>,
) -> Box<dyn Iterator<Item = Result<Values, String>> + 'a> {
    match (given, bounds) {
        (Some(inputs), _) => Box::new(std::iter::once(Ok(inputs))),
        (None, Some(bounds)) => Box::new(steered_trials(generator, bounds)),
        (None, None) => Box::new(generator.trials()),
    }
}

/// Sets that give different slices with elements, then the usual ones, then more of the first.
fn steered_trials<'a>(
    generator: &'a Generator,
    bounds: &'a Bounds,
) -> impl Iterator<Item = Result<Values, String>> + 'a {
    const FIRST_SETS: usize = 8;
    const MOST_SETS: usize = 400;
    let mut steered = generator.trials().flatten().take(1).flat_map(|first| bounds.steer(first));
    let mut usual = generator.trials().take(FIRST_LONG_TRIAL);
    let sets = (0..MOST_SETS).map_while(move |set| {
        let early = if set < FIRST_SETS { steered.next() } else { None };
        early.map(Ok).or_else(|| usual.next()).or_else(|| steered.next().map(Ok))
    });
    sets.chain(generator.trials().skip(FIRST_LONG_TRIAL))
}

/// The work ends with the sets or with the budget, whichever is spent first.
pub(crate) fn show_progress(stage: &str, ran: usize, operations: u64) {
    let paid = (operations / (TOTAL_OPERATIONS / MOST_INPUT_SETS as u64)) as usize;
    progress::advance(stage, ran.max(paid.min(MOST_INPUT_SETS - 1)), MOST_INPUT_SETS);
}
