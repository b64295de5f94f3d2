"""Passes a NamedTuple of arrays between kernels as one pointer.

Numba copies a tuple, with seven words for each array in it, wherever the code mentions it. For the
planner's forty arrays, that would be most of what is compiled.
"""

from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

Fields = TypeVar("Fields", bound=tuple)


class _Reference(types.Type):
    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target = target
        super().__init__(f"reference to {target}")

    def field(self, name: str) -> types.Type:
        field = self.target[self.target.fields.index(name)]
        return _Reference(field) if isinstance(field, types.NamedTuple) else field


register_model(_Reference)(models.OpaqueModel)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> types.Type:
        return reference.field(name)


@lower_getattr_generic(_Reference)
def _read(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    fields = builder.bitcast(pointer, context.get_value_type(reference.target).as_pointer())
    address = cgutils.gep_inbounds(builder, fields, 0, reference.target.fields.index(name))
    field = reference.field(name)
    if isinstance(field, _Reference):
        return builder.bitcast(address, cgutils.voidptr_t)
    value = builder.load(address)
    if isinstance(field, types.Array):  # Borrowed, so that no references are counted.
        return builder.insert_value(value, value.type.elements[0](None), 0)
    return value


@intrinsic
def by_reference(_: Any, fields: Any) -> Any:
    """A kernel's argument, as an object with the same attributes that is valid during the call."""

    def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)

    return _Reference(fields)(fields), address
