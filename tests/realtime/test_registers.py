"""Numbers as a PLC holds them."""

import numpy as np
import pytest

from lazyctl import Register
from lazyctl.realtime.number_types import NumberType
from lazyctl.realtime.registers import blocks, pack, unpack


@pytest.mark.parametrize(
    ("kind", "options", "value", "words"),
    [
        ("int16", {"scale": 0.1}, -0.2, [0xFFFE]),
        ("uint16", {"scale": 0.5, "offset": -40}, 19960, [40000]),
        ("int32", {}, -65538, [0xFFFE, 0xFFFE]),
        ("uint32", {"scale": -1}, -0x12345678, [0x1234, 0x5678]),
        ("float32", {}, 123456.0, [0x47F1, 0x2000]),
        ("float64", {}, -2.5, [0xC004, 0, 0, 0]),
    ],
)
def test_known_layouts_in_both_word_orders(kind, options, value, words):
    register = Register("holding", 0, kind, **options)
    for order, laid in (("big", words), ("little", words[::-1])):
        assert unpack(register, laid, order) == value
        assert pack(register, register.number_type.encode(value, "u"), order) == laid


def test_bits_and_marks_of_a_fault():
    assert [unpack(Register("input", 0, bit=b), [0x8002], None) for b in (0, 1, 15)] == [0, 1, 1]
    assert np.isnan(unpack(Register("input", 0, "int16", valid=(0, 27648)), [0x7FFF], None))
    assert np.isnan(unpack(Register("input", 0, "float32"), [0x7F80, 0], "big"))


@pytest.mark.parametrize("name", ["int16", "float32"])
@pytest.mark.parametrize("scale", [0.1, -0.37, 1])
def test_no_value_within_the_inner_bounds_is_rounded_over_a_bound(name, scale):
    kind = NumberType(name, scale, offset=3)
    for low, high in np.random.default_rng(0).uniform([-90, 1], [-1, 90], (200, 2)):
        inner = kind.inner_bounds(low, high)
        least, most = (kind.decode(float(np.dtype(name).type(kind.encode(x, "u")))) for x in inner)
        assert low <= least < low + abs(scale) and high - abs(scale) < most <= high


def test_a_bound_that_is_a_whole_count_is_reached():
    assert NumberType("int16", 0.1).inner_bounds(0.3, 0.7) == pytest.approx((0.3, 0.7))


def test_neighbours_are_read_together_but_no_gap_is_and_no_value_is_split():
    floats = [Register("input", address, "float32") for address in range(0, 130, 2)]
    others = [Register("input", 131, "int16"), Register("coil", 0), Register("input", 0, bit=1)]
    assert blocks(floats + others) == [
        ("coil", range(1)),
        ("input", range(124)),
        ("input", range(124, 130)),
        ("input", range(131, 132)),
    ]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("hold", 0, "int16"), {}, "table must be"),
        (("holding", 0), {}, "type must be"),
        (("coil", 0, "int16"), {}, "one bit"),
        (("input", 0, "int16"), {"bit": 1}, "not both"),
        (("input", 0), {"bit": 16}, "at most 15"),
        (("input", 65535, "float32"), {}, "at most 65,534"),
        (("input", 0, "int16"), {"scale": 0}, "scale not 0"),
        (("input", 0, "int16"), {"valid": (9, 0)}, "least, greatest"),
    ],
)
def test_a_mistake_in_a_register_raises(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        Register(*arguments, **options)
