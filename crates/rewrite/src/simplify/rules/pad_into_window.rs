use onnxsmith_ops::operators::{Conv, Pad, PadMode, Pool, Pooling};

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "pad-into-window",
    manual: "\
A Pad with zeros becomes the `pads` of the Conv or AveragePool after it. Before a MaxPool it stays,
since a zero may win there and padding never does.",
    fuses: true,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    (spot.node.is("Conv") || spot.node.is("AveragePool")).then_some(())?;
    let (x, amounts) = zero_padding(spot, spot.call.value(0)?)?;
    let [(0, 0), (0, 0), spatial @ ..] = &amounts[..] else { return None };
    spot.rewrite(Gain::NoLoss, |b| {
        let operands = b.operands(spot.call).with(0, Some(x));
        if let Some(conv) = spot.call.get::<Conv>() {
            let window = conv.window.with_kernel_of(b.fact(operands[1]))?.padded_by(spatial)?;
            return b.add_all(Conv { window, ..*conv }, operands);
        }
        let pool = spot.call.get::<Pool>().expect("the node is a pool");
        let counts_all = matches!(pool.pooling, Pooling::Average { count_padding: true });
        ensure!(counts_all || !pool.window.has_pads(), Unsupported, "only some zeros count");
        let window = pool.window.padded_by(spatial)?;
        ensure!(window.has_short_pads(), Unsupported, "runtimes refuse so long a pad");
        b.add_all(Pool { pooling: Pooling::Average { count_padding: true }, window }, operands)
    })
}

/// What a Pad with zeros was given, and what it adds before and after each axis.
fn zero_padding(spot: &Spot, padded: ValueId) -> Option<(ValueId, Vec<(i64, i64)>)> {
    let (_, call) = spot.made_by::<Pad>(padded).filter(|(pad, _)| pad.mode == PadMode::Constant)?;
    spot.operand(&call, 2).is_none_or(|filler| filler.scalar() == Some(0.0)).then_some(())?;
    let amounts = call.with_facts(|value| &spot.facts[value], Pad::fixed_amounts).ok()?;
    Some((call.value(0)?, amounts))
}
