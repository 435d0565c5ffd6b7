//! The sliding window that convolutions and pools share.

mod geometry;
mod pads;
mod terms;

pub use self::geometry::Geometry;
use crate::builder::NodeBuilder;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Padding {
    #[default]
    Explicit,
    Valid,
    /// The output has the input's size over the stride. An odd pad goes to the end.
    SameUpper,
    SameLower,
}

const PADDINGS: &[(&str, Padding)] = &[
    ("NOTSET", Padding::Explicit),
    ("VALID", Padding::Valid),
    ("SAME_UPPER", Padding::SameUpper),
    ("SAME_LOWER", Padding::SameLower),
    ("", Padding::Explicit),
];

/// Bounds kernel sizes, strides, dilations and pads, so that no product of two overflows.
const LARGEST_ENTRY: i64 = 1 << 30;

/// A window's attributes. A list that was left out is empty.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub(crate) kernel: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    pads: Vec<i64>,
    padding: Padding,
    /// A last window that overhangs the padding counts too.
    ceil: bool,
}

impl Window {
    /// A window that moves by one element, and has no gaps.
    pub(crate) fn plain(kernel: Vec<i64>, pads: Vec<i64>) -> Window {
        Window { kernel, pads, ..Window::default() }
    }

    pub(crate) fn dilated(dilations: Vec<i64>) -> Window {
        Window { dilations, ..Window::default() }
    }

    pub(crate) fn with_strides(self, strides: Vec<i64>) -> Window {
        Window { strides, ..self }
    }

    pub(crate) fn with_kernel(&self, kernel: Vec<i64>) -> Result<Window> {
        let fits = kernel.iter().all(|size| (1..LARGEST_ENTRY).contains(size));
        ensure!(fits, Operands, "a window cannot have the size {}", show_shape(&kernel));
        Ok(Window { kernel, ..self.clone() })
    }

    /// A window on a line, as one on an image of a single row.
    pub(super) fn on_one_row(&self) -> Window {
        let pads = self.pads.iter().flat_map(|&pad| [0, pad]).collect();
        let [kernel, strides, dilations] = [&self.kernel, &self.strides, &self.dilations]
            .map(|list| list.iter().flat_map(|&entry| [1, entry]).collect());
        Window { kernel, strides, dilations, pads, ..*self }
    }

    pub(crate) fn rounds_up(&self) -> bool {
        self.ceil
    }

    pub fn has_pads(&self) -> bool {
        self.pads.iter().any(|&pad| pad != 0)
    }

    /// Whether each pad is shorter than the kernel, as runtimes demand of a pool.
    pub fn has_short_pads(&self) -> bool {
        self.pads.iter().zip(self.kernel.iter().cycle()).all(|(pad, size)| pad < size)
    }

    pub(crate) fn read(node: &Reader) -> Result<Window> {
        let list = |name: &str, least: i64| {
            let values = node.ints(name).unwrap_or_default();
            match values.iter().find(|&&value| !(least..LARGEST_ENTRY).contains(&value)) {
                Some(value) => {
                    Err(fault!(Operands, "`{name}` cannot hold {value}").at_attribute(name, ""))
                }
                None => Ok(values),
            }
        };
        let window = Window {
            kernel: list("kernel_shape", 1)?,
            strides: list("strides", 1)?,
            dilations: list("dilations", 1)?,
            pads: list("pads", 0)?,
            padding: node.choice("auto_pad", PADDINGS)?,
            ceil: node.flag("ceil_mode").unwrap_or(false),
        };
        if window.padding != Padding::Explicit && window.has_pads() {
            return Err(fault!(Form, "`pads` and `auto_pad` cannot both be given")
                .at_attribute("pads", "")
                .at_attribute("auto_pad", ""));
        }
        Ok(window)
    }

    pub(crate) fn write<'b, 'a>(&self, node: NodeBuilder<'b, 'a>) -> NodeBuilder<'b, 'a> {
        let given = |list: &Vec<i64>| Some(list.clone()).filter(|list| !list.is_empty());
        let is_explicit = self.padding == Padding::Explicit;
        node.set_some("auto_pad", (!is_explicit).then(|| word_for(self.padding, PADDINGS)))
            .set_flag("ceil_mode", self.ceil)
            .set_some(
                "dilations",
                given(&self.dilations).filter(|list| list.iter().any(|&dilation| dilation != 1)),
            )
            .set_some("kernel_shape", given(&self.kernel))
            .set_some("pads", given(&self.pads).filter(|_| is_explicit))
            .set_some("strides", given(&self.strides))
    }

    /// The same window with the kernel size that a convolution's weights have.
    pub fn with_kernel_of(&self, weights: &Fact) -> Result<Window> {
        let sizes = weights.dims()?.get(2..).unwrap_or_default();
        let declared: Vec<Dim> = self.kernel.iter().map(|&size| size.into()).collect();
        if !declared.is_empty() && shapes_differ(sizes, &declared)
            || sizes.iter().filter_map(Dim::number).any(|size| !(1..LARGEST_ENTRY).contains(&size))
        {
            let fault = fault!(Operands, "the weights have a kernel of size {}", show_shape(sizes));
            return Err(fault.at_input(1, "").at_attribute("kernel_shape", ""));
        }
        let kernel = sizes
            .iter()
            .map(Dim::number)
            .collect::<Option<Vec<_>>>()
            .unwrap_or_else(|| self.kernel.clone());
        ensure!(kernel.len() == sizes.len(), Undecided, "it needs the size of the kernel");
        Ok(Window { kernel, ..self.clone() })
    }

    /// See [`Operator::dispute`].
    pub(crate) fn dispute(&self, x: &Fact, is_pool: bool) -> Option<&'static str> {
        let mut sizes = self.spatial(x).ok()?.iter().enumerate();
        sizes.find_map(|(axis, size)| {
            let stride = self.stride(axis);
            if self.padding == Padding::Valid && self.ceil {
                let is_even = self.slack(axis, size).number().is_some_and(|it| it % stride == 0);
                return (stride > 1 && !is_even).then_some("`auto_pad = VALID` with `ceil_mode`");
            }
            // A dynamic size is taken at its worst.
            let size = size.size().unwrap_or(stride as usize);
            match self.is_same() {
                true if is_pool && self.dilation(axis) > 1 => Some("`auto_pad` of a dilated pool"),
                true if self.excess(axis, size, size.div_ceil(stride as usize)) < -1 => {
                    Some("`auto_pad` with a stride well above the kernel")
                }
                _ => None,
            }
        })
    }

    /// Before opset 22, ONNX's inference counts a pool's window that begins in the end padding.
    pub(crate) fn check_pool_opset(&self, b: &Builder, x: ValueId) -> Result<()> {
        if self.drops_a_window(b.fact(x)) {
            b.require_opset(22, "dropping a window that begins in the padding")?;
        }
        Ok(())
    }

    /// Whether rounding up is known to give a window that begins in the end padding.
    fn drops_a_window(&self, x: &Fact) -> bool {
        let drops = |(axis, size): (usize, &Dim)| {
            let rounded_up = self.slack(axis, size).ceil_div(self.stride(axis)) + 1;
            self.output_size(axis, size).is_ok_and(|count| count.differs(&rounded_up))
        };
        self.ceil
            && self.padding == Padding::Explicit
            && self.spatial(x).is_ok_and(|sizes| sizes.iter().enumerate().any(drops))
    }

    /// The spatial sizes of an input, once the lists are known to fit them.
    pub(crate) fn spatial<'a>(&self, x: &'a Fact) -> Result<&'a [Dim]> {
        let axes = self.kernel.len();
        if x.rank()? != axes + 2 || axes == 0 {
            return Err(fault!(
                Operands,
                "a kernel with {axes} axes does not fit an input of rank {}",
                x.rank()?
            )
            .at_input(0, ""));
        }
        for (name, list, len) in [
            ("strides", &self.strides, axes),
            ("dilations", &self.dilations, axes),
            ("pads", &self.pads, 2 * axes),
        ] {
            if !list.is_empty() && list.len() != len {
                return Err(
                    fault!(Operands, "`{name}` must have {len} entries").at_attribute(name, "")
                );
            }
        }
        Ok(&x.dims()?[2..])
    }

    pub fn kernel(&self) -> &[i64] {
        &self.kernel
    }

    pub fn stride(&self, axis: usize) -> i64 {
        self.strides.get(axis).copied().unwrap_or(1)
    }

    pub fn dilation(&self, axis: usize) -> i64 {
        self.dilations.get(axis).copied().unwrap_or(1)
    }

    /// The distance that one window covers.
    pub fn reach(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1) * self.dilation(axis) + 1
    }

    pub fn explicit_pads(&self, axis: usize) -> (i64, i64) {
        let pad = |index: usize| self.pads.get(index).copied().unwrap_or(0);
        (pad(axis), pad(axis + self.kernel.len()))
    }

    pub fn is_same(&self) -> bool {
        matches!(self.padding, Padding::SameUpper | Padding::SameLower)
    }

    /// A total amount of padding, split between the beginning and the end.
    pub fn split_pad(&self, total: i64) -> (i64, i64) {
        let half = total.div_euclid(2);
        if self.padding == Padding::SameUpper { (half, total - half) } else { (total - half, half) }
    }

    /// How far a window can move along a padded axis.
    fn slack(&self, axis: usize, size: &Dim) -> Dim {
        let (begin, end) = self.explicit_pads(axis);
        size + (begin + end - self.reach(axis))
    }

    /// By how much so many windows are longer than an axis.
    fn excess(&self, axis: usize, size: usize, windows: usize) -> i64 {
        ((windows as i128 - 1) * i128::from(self.stride(axis)) - size as i128) as i64
            + self.reach(axis)
    }

    fn output_size(&self, axis: usize, size: &Dim) -> Result<Dim> {
        let (stride, (begin, end)) = (self.stride(axis), self.explicit_pads(axis));
        if self.is_same() {
            return Ok(size.ceil_div(stride));
        }
        let slack = self.slack(axis, size);
        let count = if self.ceil && self.padding == Padding::Explicit {
            // A window may overhang the padding at the end, but may not begin in it.
            let count = slack.ceil_div(stride) + 1;
            if end + stride <= self.reach(axis) {
                count
            } else {
                count.at_most(&(size + begin).ceil_div(stride))
            }
        } else {
            slack.floor_div(&stride.into()) + 1
        };
        if count.number().is_some_and(|count| count < 1) {
            let fault = fault!(
                Operands,
                "a window of {} does not fit into axis {} of size {size}",
                self.reach(axis),
                axis + 2
            );
            return Err(fault.at_input(0, ""));
        }
        Ok(count)
    }

    /// The shape of the output, given its number of channels.
    pub(crate) fn output_shape(
        &self,
        x: &Fact,
        channels: impl FnOnce(&Dim) -> Dim,
    ) -> Result<Vec<Dim>> {
        let sizes =
            self.spatial(x)?.iter().enumerate().map(|(axis, size)| self.output_size(axis, size));
        [Ok(x.dims()?[0].clone()), Ok(channels(&x.dims()?[1]))].into_iter().chain(sizes).collect()
    }
}
