"""Where a number lies in a Modbus device, and how it is laid out there."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lazyctl.arguments import as_sample, one_of, whole_number
from lazyctl.realtime.number_types import NumberType

_BIT_TABLES, _WORD_TABLES = ("coil", "discrete"), ("holding", "input")
_TYPES = ("int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
_LONGEST_READ = 125  # registers in one request, by the protocol


@dataclasses.dataclass(frozen=True, repr=False)
class Register:
    """One value in a Modbus device.

    Parameters
    ----------
    table
        "holding" or "input" for registers; "coil" or "discrete" for bits.
    address
        As sent, counting from 0: a manual's 40001 is "holding", 0.
    type
        Of a register: "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32" or
        "float64".
    scale, offset
        The value is `raw * scale + offset`.
    valid
        The least and greatest raw numbers that are readings. Others mark a fault, and read as NaN.
    bit
        In place of a type: read this bit of the register, from 0 for the lowest to 15.
    """

    table: str
    address: int
    type: str | None = None
    _: dataclasses.KW_ONLY
    scale: float = 1.0
    offset: float = 0.0
    valid: tuple[float, float] = (-math.inf, math.inf)
    bit: int | None = None

    def __post_init__(self) -> None:
        one_of(self.table, "table", _WORD_TABLES + _BIT_TABLES)
        if self.table in _BIT_TABLES:
            if self.type is not None or self.bit is not None:
                raise ValueError(f"a {self.table} is one bit: omit type and bit")
        elif self.bit is None:
            one_of(self.type, "a register's type", _TYPES)
        elif self.type is None:
            whole_number(self.bit, "bit", 0, 15)
        else:
            raise ValueError("give a register a type or a bit, not both")
        whole_number(self.address, "address", 0, 2**16 - self.width)
        finite = [
            isinstance(x, numbers.Real) and math.isfinite(x) for x in (self.scale, self.offset)
        ]
        if not (all(finite) and self.scale):
            raise ValueError(
                f"scale and offset must be finite, and scale not 0; got {self.scale!r} and "
                f"{self.offset!r}"
            )
        least, most = as_sample(self.valid, "valid", channels=2)
        if not least <= most:
            raise ValueError(f"valid must be (least, greatest); got {self.valid}")

    def __repr__(self) -> str:
        return f"Register({self.table!r}, {self.address})"

    @property
    def width(self) -> int:
        """How many addresses it takes."""
        return np.dtype(self.type).itemsize // 2 if self.type else 1

    @property
    def cells(self) -> list[tuple[str, int]]:
        return [(self.table, self.address + i) for i in range(self.width)]

    @property
    def number_type(self) -> NumberType:
        return NumberType(self.type or "bool", self.scale, self.offset)


def unpack(register: Register, words: Sequence[int], word_order: str | None) -> float:
    if register.type:
        data = np.array(words[:: -1 if word_order == "little" else 1], ">u2")
        raw = data.view(np.dtype(register.type).newbyteorder(">")).item()
    else:
        raw = words[0] >> (register.bit or 0) & 1
    good = register.valid[0] <= raw <= register.valid[1] and math.isfinite(raw)
    return register.number_type.decode(raw) if good else math.nan


def pack(register: Register, raw: Any, word_order: str | None) -> list[int]:
    data = np.array([raw], np.dtype(register.type).newbyteorder(">"))
    return data.view(">u2").tolist()[:: -1 if word_order == "little" else 1]


def blocks(registers: Iterable[Register]) -> list[tuple[str, range]]:
    """The reads that cover them. None splits a value, or spans a gap, which a device may refuse."""
    found: list[tuple[str, range]] = []
    for register in sorted(registers, key=lambda r: (r.table, r.address)):
        start, stop = register.address, register.address + register.width
        if found and found[-1][0] == register.table:
            last = found[-1][1]
            if start <= last.stop and stop - last.start <= _LONGEST_READ:
                start, stop = last.start, max(stop, found.pop()[1].stop)
        found.append((register.table, range(start, stop)))
    return found
