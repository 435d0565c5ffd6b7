"""Blind changes to any field of a model, whatever they do to its meaning."""

from google.protobuf.descriptor import FieldDescriptor

from .structure import pick

INTEGERS = [-1, 0, 1, 2, 3, 4, 6, 7, 9, 10, 11, 13, 17, 22, 100]


def fields_of(message):
    """Each field that is set, at any depth, with its message."""
    for field, value in message.ListFields():
        yield message, field
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            for inner in value if field.is_repeated else [value]:
                yield from fields_of(inner)


def another_value(field, model, rng):
    match field.type:
        case FieldDescriptor.TYPE_STRING:
            alike = [getattr(owner, it.name) for owner, it in fields_of(model) if it is field]
            texts = [text for found in alike for text in (found if field.is_repeated else [found])]
            return pick(rng, texts) if rng.random() < 0.7 else pick(rng, ["", "other"])
        case FieldDescriptor.TYPE_BYTES:
            return bytes(int(rng.integers(9)))
        case FieldDescriptor.TYPE_ENUM:
            return pick(rng, field.enum_type.values).number
        case _:
            return pick(rng, INTEGERS)


def mutate(model, rng):
    """Changes one field, and says which. Every kind of field is equally likely."""
    places = list(fields_of(model))
    kind = pick(rng, sorted({field.full_name for _, field in places}))
    owner, field = pick(rng, (place for place in places if place[1].full_name == kind))
    is_message = field.type == FieldDescriptor.TYPE_MESSAGE
    if field.is_repeated:
        items = getattr(owner, field.name)
        index = int(rng.integers(len(items)))
        action = pick(rng, ["drop", "repeat"] + ([] if is_message else ["change"] * 2))
        if action == "drop":
            del items[index]
        elif action == "repeat":
            items.append(items[index])
        else:
            items[index] = another_value(field, model, rng)
    elif is_message or rng.random() < 0.25:
        action = "clear"
        owner.ClearField(field.name)
    else:
        action = "change"
        setattr(owner, field.name, another_value(field, model, rng))
    return f"{action} {kind}"
