//! Operators on sequences and optionals.

mod map;
mod optional;
mod sequence;
mod split_join;

registry! {
    map: SequenceMap;
    optional: Optional, OptionalHasElement, OptionalGetElement;
    sequence: SequenceEmpty, SequenceConstruct, SequenceLength, SequenceAt, SequenceInsert, SequenceErase;
    split_join: SplitToSequence, ConcatFromSequence;
}
