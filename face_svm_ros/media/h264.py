"""Detects lost H.264 packets by gaps in `frame_num`, which FFmpeg conceals without an error."""

import re
from contextlib import suppress
from typing import NamedTuple

_START_CODE = re.compile(b"\0\0\1(?=.)", re.DOTALL)
_SLICE, _IDR_SLICE, _SEQUENCE_PARAMETER_SET, _PICTURE_PARAMETER_SET = 1, 5, 7, 8
_PROFILES_WITHOUT_CHROMA_FORMAT = 66, 77, 88
_MAX_SLICE_HEADER_BYTES = 16  # up to `frame_num`
_MAX_PARAMETER_SET_BYTES = 1024


class _BitReader:
    """Reads a NAL unit's payload. Raises `ValueError` at its end."""

    def __init__(self, payload: bytes) -> None:
        payload = payload.replace(b"\0\0\3", b"\0\0")  # emulation prevention
        self._bits, self._index = f"{int.from_bytes(payload):0{8 * len(payload)}b}", 0

    def read_bits(self, count: int) -> int:
        start, self._index = self._index, self._index + count
        if self._index > len(self._bits):
            raise ValueError("the NAL unit is truncated")
        return int(self._bits[start : self._index], 2)

    def read_unsigned(self) -> int:
        """Read an Exp-Golomb code."""
        zero_count = self._bits.index("1", self._index) - self._index
        return self.read_bits(2 * zero_count + 1) - 1

    def read_signed(self) -> int:
        code = self.read_unsigned()
        return (code + 1) // 2 if code % 2 else -code // 2

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.read_unsigned()


class _SequenceParameters(NamedTuple):
    frame_num_bits: int
    has_color_planes: bool
    may_have_fields: bool


class FrameGapDetector:
    """Reads the headers of an Annex B stream, as in sections 7.3.2 and 7.3.3 of ITU-T H.264."""

    def __init__(self) -> None:
        self._sequence_parameters: dict[int, _SequenceParameters] = {}
        self._sequence_ids: dict[int, int] = {}  # by picture parameter set id
        self._reference_frame_num: int | None = None

    def detect_gap(self, packet: bytes) -> bool:
        """Return whether a reference frame is missing before `packet`. Call it for every packet."""
        with suppress(ValueError, KeyError):  # FFmpeg reports invalid and missing headers
            for match in _START_CODE.finditer(packet):
                header, start = packet[match.end()], match.end() + 1
                unit_type, is_reference = header & 0x1F, bool(header & 0x60)
                if unit_type in (_SLICE, _IDR_SLICE):
                    reader = _BitReader(packet[start : start + _MAX_SLICE_HEADER_BYTES])
                    return self._check_slice(reader, is_reference) and unit_type == _SLICE
                if unit_type in (_SEQUENCE_PARAMETER_SET, _PICTURE_PARAMETER_SET):
                    reader = _BitReader(packet[start : start + _MAX_PARAMETER_SET_BYTES])
                    self._store_parameter_set(reader, unit_type)
        return False

    def _store_parameter_set(self, reader: _BitReader, unit_type: int) -> None:
        # The moduli are the standard's limits, and bound the memory for a corrupt stream.
        if unit_type == _PICTURE_PARAMETER_SET:
            picture_id = reader.read_unsigned() % 256
            self._sequence_ids[picture_id] = reader.read_unsigned()
        else:
            profile, sequence_id = reader.read_bits(24) >> 16, reader.read_unsigned() % 32
            self._sequence_parameters[sequence_id] = _read_sequence_parameters(reader, profile)

    def _check_slice(self, reader: _BitReader, is_reference: bool) -> bool:
        first_macroblock, _, picture_id = (reader.read_unsigned() for _ in range(3))
        parameters = self._sequence_parameters[self._sequence_ids[picture_id]]
        if parameters.has_color_planes:
            reader.read_bits(2)
        frame_num, previous = reader.read_bits(parameters.frame_num_bits), self._reference_frame_num
        if is_reference:
            self._reference_frame_num = frame_num
        if previous is None:
            return False
        increment = (frame_num - previous) % 2**parameters.frame_num_bits
        may_be_same_frame = parameters.may_have_fields or first_macroblock > 0
        return increment > 1 or not (increment or may_be_same_frame)


def _read_sequence_parameters(reader: _BitReader, profile: int) -> _SequenceParameters:
    has_color_planes = False
    if profile not in _PROFILES_WITHOUT_CHROMA_FORMAT:
        is_444 = reader.read_unsigned() == 3
        has_color_planes = is_444 and bool(reader.read_bits(1))
        reader.skip_codes(2)  # bit depths
        if reader.read_bits(2) & 1:  # seq_scaling_matrix_present_flag
            for index in range(12 if is_444 else 8):
                if reader.read_bits(1):
                    _skip_scaling_list(reader, 16 if index < 6 else 64)
    frame_num_bits, order_count_type = reader.read_unsigned() + 4, reader.read_unsigned()
    if order_count_type == 0:
        reader.skip_codes(1)
    elif order_count_type == 1:
        reader.read_bits(1)
        reader.skip_codes(2)
        reader.skip_codes(reader.read_unsigned())
    reader.skip_codes(1)  # max_num_ref_frames
    reader.read_bits(1)  # gaps_in_frame_num_value_allowed_flag
    reader.skip_codes(2)  # width and height
    return _SequenceParameters(frame_num_bits, has_color_planes, not reader.read_bits(1))


def _skip_scaling_list(reader: _BitReader, length: int) -> None:
    scale = 8
    for _ in range(length):
        if not (scale := (scale + reader.read_signed()) % 256):
            return
