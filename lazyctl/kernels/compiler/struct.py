"""Groups of arrays and numbers that kernels receive as one pointer.

A named tuple is copied field by field at every call, a jitclass is never cached, and a structref
counts references. A `Struct` is a table of 64-bit words that Python owns: a word for each number
or nested struct, and the address and shape of each array. A `tuple[SomeStruct, ...]` is an array
of addresses, which kernels may index and pass to `len`.
"""

import ctypes
import inspect
import operator
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

Vector = Annotated[np.ndarray, types.float64[::1]]
AnyVector = Annotated[np.ndarray, types.Array(types.float64, 1, "A", readonly=True)]
Matrix = Annotated[np.ndarray, types.float64[:, ::1]]
Cube = Annotated[np.ndarray, types.float64[:, :, ::1]]
Indices = Annotated[np.ndarray, types.int64[::1]]
IndexMatrix = Annotated[np.ndarray, types.int64[:, ::1]]

_WORD = ir.IntType(64)
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


def numba_type(annotation: Any) -> Any:
    """The compiler's type for a number, an array or a struct, as kernels annotate them."""
    if annotation in _NUMBERS:
        return _NUMBERS[annotation]
    if get_origin(annotation) is tuple:
        return _ManyType(numba_type(get_args(annotation)[0]))
    return get_args(annotation)[1] if get_args(annotation) else annotation._numba_type_


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields  # name -> (first word, numba type)
        super().__init__(name)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.name, *self.fields.items()


class _ManyType(types.Type):
    """A table of words: a count, then that many structs' addresses."""

    def __init__(self, member: _StructType) -> None:
        self.member = member
        super().__init__(f"many {member.name}")

    @property
    def key(self) -> _StructType:
        return self.member


def carried(default: Any = ...) -> Any:
    """Marks a field whose value, or whose struct's marked fields, one step leaves to the next."""
    return _Carried(default)


class _Carried:
    def __init__(self, default: Any) -> None:
        self.default = default


@dataclass_transform(kw_only_default=True)
class Struct:
    """Declare fields as in a dataclass. Kernels may assign to numbers, but not rebind arrays."""

    _numba_type_: ClassVar[_StructType]
    _size: ClassVar[int]
    _defaults: ClassVar[dict[str, Any]]
    _carried: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        fields, cls._size, cls._defaults, cls._carried = {}, 0, {}, []
        for name, annotation in inspect.get_annotations(cls).items():
            default = vars(cls).get(name, ...)
            if isinstance(default, _Carried):
                cls._carried.append(name)
                default = default.default
            if default is not ...:
                cls._defaults[name] = default
            if annotation in _NUMBERS:
                setattr(cls, name, _number_property(cls._size, annotation))
            kind = numba_type(annotation)
            fields[name] = (cls._size, kind)
            cls._size += 1 + getattr(kind, "ndim", 0)
        cls._numba_type_ = _StructType(cls.__name__, fields)

    def __init__(self, **values: Any) -> None:
        words = np.zeros(self._size, np.int64)
        vars(self).update(_ints=words.data, _floats=words.view(float).data)
        vars(self).update(_address=words.ctypes.data)
        values = self._defaults | values
        for name in self._numba_type_.fields | values:
            setattr(self, name, values[name])

    def __setattr__(self, name: str, value: Any) -> None:
        start, kind = self._numba_type_.fields[name]
        words = vars(self)["_ints"]
        if isinstance(kind, types.Array):
            layout = (value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable)
            if layout != (kind.dtype.name, kind.ndim, True, True):
                raise TypeError(f"{name} must be a writable {kind}")
            for offset, word in enumerate((value.ctypes.data, *value.shape)):
                words[start + offset] = word
        elif isinstance(kind, _StructType):
            if value._numba_type_ is not kind:
                raise TypeError(f"{name} must be a {kind}")
            words[start] = value._address
        elif isinstance(kind, _ManyType):
            if any(member._numba_type_ is not kind.member for member in value):
                raise TypeError(f"{name} must hold only {kind.member}")
            table = np.array([len(value), *(member._address for member in value)], np.int64)
            vars(self)[f"_{name}_table"], words[start] = table, table.ctypes.data
        object.__setattr__(self, name, value)

    def __reduce__(self) -> Any:
        raise TypeError("a struct holds addresses: copy or pickle the object that owns it")

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._numba_type_.fields}


def _number_property(word: int, number: type) -> property:
    view = "_floats" if number is float else "_ints"
    return property(
        lambda self: number(self.__dict__[view][word]),
        lambda self, value: self.__dict__[view].__setitem__(word, number(value)),
    )


@extending.register_model(_ManyType)
@extending.register_model(_StructType)
class _StructModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, struct: _StructType) -> None:
        super().__init__(manager, struct, _WORD.as_pointer())


def _interned(c: Any, text: str) -> Any:
    """A Python string that is made on first use and kept: a new one would be hashed every call."""
    kept = cgutils.add_global_variable(c.builder.module, c.pyapi.pyobj, text)
    kept.linkage, kept.initializer = "internal", c.pyapi.pyobj(None)
    with cgutils.if_unlikely(c.builder, cgutils.is_null(c.builder, c.builder.load(kept))):
        letters = c.context.insert_const_string(c.builder.module, text)
        c.builder.store(c.pyapi.string_from_string(letters), kept)
    return c.builder.load(kept)


@extending.unbox(_StructType)
def _unbox(struct: _StructType, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr(instance, _interned(c, "_address"))
    pointer = c.builder.inttoptr(c.pyapi.long_as_longlong(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields[name][1] if name in struct.fields else None


def _word(builder: Any, table: Any, index: int, content: Any) -> Any:
    return builder.bitcast(builder.gep(table, [_WORD(index)]), content.as_pointer())


@extending.lower_getattr_generic(_StructType)
def _read_field(context: Any, builder: Any, struct: _StructType, table: Any, name: str) -> Any:
    start, kind = struct.fields[name]

    def fixed(index: int, content: Any) -> Any:
        value = builder.load(_word(builder, table, index, content))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # hoists from loops
        return value

    if isinstance(kind, _StructType | _ManyType):
        return fixed(start, _WORD.as_pointer())
    if not isinstance(kind, types.Array):
        pointer = _word(builder, table, start, context.get_data_type(kind))
        return context.unpack_value(builder, kind, pointer)
    shape = [fixed(start + 1 + axis, _WORD) for axis in range(kind.ndim)]
    strides = [_WORD(8)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = fixed(start, context.get_data_type(kind.dtype).as_pointer())
    array = context.make_array(kind)(context, builder)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None)
    return array._getvalue()


@extending.type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda many: types.int64 if isinstance(many, _ManyType) else None


@extending.type_callable(operator.getitem)
def _type_member(context: Any) -> Any:
    return lambda many, index: many.member if isinstance(many, _ManyType) else None


@extending.lower_builtin(len, _ManyType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(args[0])


@extending.lower_builtin(operator.getitem, _ManyType, types.Integer)
def _member(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = builder.load(builder.gep(args[0], [builder.add(args[1], _WORD(1))]))
    return builder.inttoptr(address, _WORD.as_pointer())


def call_python(address: int) -> None:
    """Call the `ctypes.CFUNCTYPE(None)` at this address. Exported code never does."""
    ctypes.CFUNCTYPE(None)(address)()


extending.type_callable(call_python)(lambda context: lambda address: types.none)


@extending.lower_builtin(call_python, types.int64)
def _emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.call(builder.inttoptr(args[0], ir.FunctionType(ir.VoidType(), []).as_pointer()), [])
    return context.get_dummy_value()


@extending.lower_setattr_generic(_StructType)
def _write_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    start, kind = signature.args[0].fields[name]
    if kind not in _NUMBERS.values():
        raise TypeError(f"a kernel cannot rebind {name}")
    pointer = _word(builder, args[0], start, context.get_data_type(kind))
    value = context.cast(builder, args[1], signature.args[1], kind)
    context.pack_value(builder, kind, value, pointer)
