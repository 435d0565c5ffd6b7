//! Attention, a block of queries at a time, so that its memory is linear in the length.

use onnxsmith_runtime::outline::Attention;

use super::packing::{Layout, pack, room_for};
use super::prelude::*;

const BLOCK: usize = 48;

pub(super) fn print(
    p: &mut Program,
    attention: &Attention,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let (stack, &[rows, columns]) = shape.split_last_chunk()?;
    let stacked = |operand| {
        let view = scope.floats(operand)?;
        view.broadcast(&[stack, view.shape.last_chunk::<2>()?].concat())
    };
    let [queries, keys, values] =
        [&attention.queries, &attention.keys, &attention.values].map(stacked);
    let (queries, keys, values, axis) = (queries?, keys?, values?, stack.len());
    let (depth, count) = (keys.shape[axis], values.shape[axis]);
    // The mask may have stretched the scores.
    (queries.shape[axis] == rows && keys.shape[axis + 1] == count).then_some(())?;
    let mask = match &attention.mask {
        Some(mask) => {
            let mask = scope
                .floats(mask)
                .filter(|it| it.broadcast(&[stack, &[rows, count]].concat()).is_some())?;
            Some(mask.broadcast(&[mask.shape.split_last()?.1, &[count]].concat())?)
        }
        None => None,
    };
    let mut scale = attention.scale;
    for factor in &attention.factors {
        // Any other factor might have kept the product in range.
        let factor =
            scope.floats(factor)?.fact().scalar().filter(|it| (1e-6..1e6).contains(&it.abs()))?;
        scale *= factor as f32;
    }

    let mask = mask.and_then(|it| {
        p.with_unit_stride(&it, it.rank() - 1).broadcast(&[stack, &[rows, count]].concat())
    });
    let queries = p.with_unit_stride(&queries, axis + 1);
    // The next product wants the heads inside the queries.
    let mut order = row_major(shape.len());
    if axis >= 2 {
        order.swap(axis - 1, axis);
    }
    let (out, mut f) = (p.make_in(DType::F32, shape, &order), Routine::default());
    let (q, k, v) = (f.read("queries", &queries), f.read("keys", &keys), f.read("values", &values));
    let mask = mask.map(|view| f.read("mask", &view));
    f.write("packed_keys", &room_for(p, &keys));
    f.write("packed_values", &room_for(p, &values));
    let scores = f.write("scores", &p.make(DType::F32, &[BLOCK.min(rows), count]));
    let y = f.write("y", &out);
    Layout::of_rows(BLOCK, queries.strides[axis], [depth, count]).declare(&mut f, "scoring");
    let mixing = Layout::of_rows(BLOCK, count as isize, [count, columns]);
    Layout { out_step: out.strides[axis], ..mixing }.declare(&mut f, "mixing");
    f.each("i", stack, |f, i| {
        pack(f, &keys, &k.pointer(i), "packed_keys");
        pack(f, &values, &v.pointer(i), "packed_values");
        f.block(&format!("for (ptrdiff_t first = 0; first < {rows}; first += {BLOCK})"), |f| {
            let at = |row: &str| [i, &[row.to_owned()]].concat();
            code!(f, "ptrdiff_t rows = ox_least({rows} - first, {BLOCK});");
            code!(
                f,
                "ox_product(&scoring, rows, {}, packed_keys, NULL, NULL, scores);",
                q.pointer(&at("first"))
            );
            f.block("for (ptrdiff_t r = 0; r < rows; r++)", |f| {
                let mask = mask.map_or("NULL".to_owned(), |mask| mask.pointer(&at("first + r")));
                let (row, zeroes_nan) = (scores.pointer(&["r"]), attention.zeroes_nan);
                code!(
                    f,
                    "ox_softmax({row}, {count}, {}, {mask}, {zeroes_nan}, {row});",
                    float(scale)
                );
            });
            code!(
                f,
                "ox_product(&mixing, rows, scores, packed_values, NULL, NULL, {});",
                y.pointer(&at("first"))
            );
        });
    });
    p.call(f);
    Some(out)
}
