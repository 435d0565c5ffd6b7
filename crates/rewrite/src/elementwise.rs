//! The operators that compute each element of their result on its own.

use onnxsmith_ops::Call;
use onnxsmith_ops::operators::{
    Binary, Broadcast, Cast, Clip, Mean, PRelu, Unary, Variadic, Where,
};

/// Whether each element of the result comes from those of the operands at the same place, by
/// NumPy's broadcasting.
pub(crate) fn is_elementwise(call: &Call) -> bool {
    call.get::<Binary>().is_some_and(|binary| binary.broadcast == Broadcast::Numpy)
        || call.get::<Unary>().is_some()
        || call.get::<Variadic>().is_some()
        || call.get::<Mean>().is_some()
        || call.get::<Cast>().is_some()
        || call.get::<Clip>().is_some()
        || call.get::<PRelu>().is_some()
        || call.get::<Where>().is_some()
}
