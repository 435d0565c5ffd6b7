//! Elements picked by indices and by masks.

use super::prelude::*;
use super::slicing::from_front;
use super::views::broadcast;

pub(super) const OPERATORS: &[Operator] = &[
    op!("index _unsafe_index", |c| Indices::of(c).read(c.x())).linear(),
    op!("_unsafe_masked_index", |c| {
        let picked = Indices::of(c).clamped(c.x()).read(c.x());
        c.like("fill", picked).unless(c.tensor("mask"), picked)
    }),
    op!("index_select", |c| c.x().gather(c.int("dim"), c.tensor("index").flat()))
        .scalars()
        .linear(),
    op!("gather", |c| {
        let (x, axis, index) = (c.x().at_rank(1), c.int("dim"), c.tensor("index"));
        let places = index.at_rank(1);
        let cut = x
            .other_axes(&[axis])
            .into_iter()
            .fold(x, |x, other| x.slice(other, 0, places.size(other)));
        cut.gather_elements(axis, places).reshape(index.shape())
    })
    .linear(),
    op!("take", |c| c.x().flat().gather(0, c.tensor("index"))),
    op!("take_along_dim", |c| {
        let (x, places) = (c.x(), c.tensor(1));
        if !c.has("dim") {
            return x.flat().gather(0, places.flat()).into();
        }
        let axis = x.axis(c.int("dim"));
        let across = |it: Term<'g>| {
            c.sheet.list([it.sizes(0..axis), it.ints(&[1]), it.sizes(axis + 1..it.rank())])
        };
        x.expand(across(places)).gather_elements(axis, places.expand(across(x)))
    })
    .scalars(),
    op!("masked_select", |c| {
        let both = broadcast(&[c.x(), c.tensor("mask")]);
        both[0].flat().gather(0, coordinates(both[1].flat())[0])
    }),
    op!("nonzero argwhere", |c| found(c.x())),
    op!("nonzero_numpy", |c| coordinates(c.x().at_rank(1))),
    op!("nonzero_static", |c| {
        let size = c.size("size");
        found(c.x()).pad(0, 0, size, c.float("fill_value")).slice(0, 0, size)
    }),
];

/// A row of coordinates for each element that is not zero.
fn found(x: Term) -> Term {
    let rows = x.at_rank(1).truth().map("NonZero").t();
    if x.rank() == 0 { rows.slice(1, 0, 0) } else { rows }
}

/// For each axis, the positions of the elements that are not zero.
pub(super) fn coordinates(x: Term) -> Vec<Term> {
    let all = x.truth().map("NonZero");
    (0..x.rank()).map(|axis| all.at(0, axis)).collect()
}

/// NumPy's advanced indexing: the indexed axes, each with its positions.
pub(super) struct Indices<'g> {
    axes: Vec<i64>,
    places: Vec<Term<'g>>,
}

impl<'g> Indices<'g> {
    pub(super) fn of(c: &Call<'g>) -> Indices<'g> {
        let (mut axes, mut places, mut next) = (Vec::new(), Vec::new(), 0);
        for item in c.get("indices").items() {
            let lists = match item.term(c.sheet) {
                Some(mask) if matches!(mask.dtype(), DType::Bool | DType::U8) => coordinates(mask),
                Some(index) => vec![index.long()],
                None => {
                    next += 1;
                    continue;
                }
            };
            if lists.is_empty() {
                c.refuse("a mask of rank 0 is not supported");
            }
            axes.extend(next..next + lists.len() as i64);
            next += lists.len() as i64;
            places.extend(lists);
        }
        if places.is_empty() {
            (axes, places) = (vec![0], vec![c.refuse("it has no index")]);
        }
        Indices { axes, places }
    }

    pub(super) fn clamped(mut self, x: Term<'g>) -> Indices<'g> {
        for (place, &axis) in self.places.iter_mut().zip(&self.axes) {
            let size = x.size(axis).scalar();
            *place = place.max(-size).min(size - 1);
        }
        self
    }

    /// The order that puts the indexed axes first, and the coordinates in those axes.
    fn rows(&self, x: Term<'g>) -> (Vec<i64>, Term<'g>) {
        let places =
            self.places.iter().zip(&self.axes).map(|(&it, &axis)| from_front(it, x.size(axis)));
        let rows = x.sheet.stack(&broadcast(&places.collect::<Vec<_>>()), -1);
        ([self.axes.clone(), x.other_axes(&self.axes)].concat(), rows)
    }

    /// The order that takes gathered rows to PyTorch's result: if the indexed axes are neighbours,
    /// the axes of the indices stand in their place, and otherwise first.
    fn result_order(&self, x: Term<'g>, rows: Term<'g>) -> Vec<i64> {
        let are_neighbours = self.axes.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let (own, before) = (rows.rank() - 1, if are_neighbours { self.axes[0] } else { 0 });
        let rank = own + x.rank() - self.axes.len() as i64;
        (own..own + before).chain(0..own).chain(own + before..rank).collect()
    }

    pub(super) fn read(&self, x: Term<'g>) -> Term<'g> {
        if let [only] = self.places[..] {
            return x.gather(self.axes[0], only);
        }
        let (order, rows) = self.rows(x);
        x.permute(&order).with("GatherND", rows).permute(&self.result_order(x, rows))
    }

    pub(super) fn write(&self, x: Term<'g>, values: Term<'g>, reduction: &str) -> Term<'g> {
        let (order, rows) = self.rows(x);
        let result_order = self.result_order(x, rows);
        let rank = result_order.len() as i64;
        let values = values.squeeze(&(0..values.rank() - rank).collect::<Vec<_>>()).at_rank(rank);
        let shape =
            x.sheet.list([rows.sizes(0..rows.rank() - 1), x.sizes(x.other_axes(&self.axes))]);
        let updates = values.unpermute(&result_order).expand(shape);
        x.permute(&order).scatter_rows((rows, updates), reduction).unpermute(&order)
    }
}
