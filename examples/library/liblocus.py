"""liblocus for Python, through ctypes. The names and their meanings are those of locus/locus.h."""
import ctypes
import os
from collections.abc import Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, TypeVar

NONE = 2**32 - 1
FOREVER = 2**64 - 1
STACK_ENDS = ("complete", "kernel_only", "truncated", "no_unwind_info", "bad_frame", "not_unwound")
CODE_KINDS = ("native", "kernel", "java", "jit", "anon", "unknown", "managed")

library = ctypes.CDLL("liblocus.so.1")
library.locus_error_message.restype = c_char_p
library.locus_version.restype = c_char_p
library.locus_close.restype = None
library.locus_symbolizer_close.restype = None

Warn = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class Error(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(library.locus_error_message().decode())
        self.status = status


def call(name: str, *arguments: object) -> None:
    """Calls locus_NAME. A number of 64 bits must be passed as a c_uint64."""
    status = getattr(library, "locus_" + name)(*arguments)
    if status != 0:
        raise Error(status)


def members(**types: Any) -> list[tuple[str, Any]]:
    return [("size", c_size_t), *types.items()]


class Sized(ctypes.Structure):
    def __init__(self, **values: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **values)


class Options(Sized):
    _fields_ = members(allow_partial=c_bool, sysroot=c_char_p, debug_dirs=POINTER(c_char_p),
                       debug_dir_count=c_size_t, warn=Warn, warn_context=c_void_p)


class Info(Sized):
    _fields_ = members(sample_count=c_uint64, recording_count=c_uint32, event_count=c_uint32, process_count=c_uint32,
                       thread_count=c_uint32, image_count=c_uint32, mapping_count=c_uint32, stack_count=c_uint32,
                       location_count=c_uint32, format_version=c_uint32)


class Recording(Sized):
    _fields_ = members(engine=c_char_p, recorder_version=c_char_p, host=c_char_p, kernel_release=c_char_p,
                       arch=c_char_p, target=c_char_p, call_graph=c_char_p, notes=POINTER(c_char_p),
                       note_count=c_uint32, cpu_count=c_uint32, start_unix_ns=c_uint64, duration_ns=c_uint64,
                       lost_samples=c_uint64, lost_records=c_uint64, throttles=c_uint64, outside_samples=c_uint64,
                       unsampled_ns=c_uint64, is_finished=c_bool, labels=POINTER(c_char_p),
                       label_count=c_uint32, part=c_uint32, series=c_char_p, begin_ns=c_uint64)


class Event(Sized):
    _fields_ = members(name=c_char_p, period=c_uint64, frequency=c_uint64, samples=c_uint64, weight=c_uint64,
                       is_time=c_bool, unit=c_uint64, is_interval=c_bool)


class Process(Sized):
    _fields_ = members(recording=c_uint32, pid=c_int32, ns_pid=c_int32, parent_pid=c_int32, name=c_char_p,
                       arguments=POINTER(c_char_p), argument_count=c_uint32, cgroup=c_char_p, container=c_char_p,
                       start_ns=c_uint64, end_ns=c_uint64)


class Thread(Sized):
    _fields_ = members(process=c_uint32, tid=c_int32, comm=c_char_p, name=c_char_p)


class Image(Sized):
    _fields_ = members(path=c_char_p, build_id=c_char_p, content_id=c_char_p, arch=c_char_p, problem=c_char_p,
                       kind=c_int, segment_count=c_uint32)


class Segment(Sized):
    _fields_ = members(offset=c_uint64, vma=c_uint64, file_size=c_uint64, memory_size=c_uint64, flags=c_uint32)


class Mapping(Sized):
    _fields_ = members(process=c_uint32, image=c_uint32, address=c_uint64, length=c_uint64, offset=c_uint64,
                       start_ns=c_uint64, end_ns=c_uint64)


class Histogram(Sized):
    _fields_ = members(samples=c_uint64, weight=c_uint64, bin_count=c_uint32)


class Bin(Sized):
    _fields_ = members(offset=c_uint64, vma=c_uint64, samples=c_uint64, weight=c_uint64, location=c_uint32,
                       has_vma=c_bool)


class Sample(Sized):
    _fields_ = members(time_ns=c_uint64, period=c_uint64, event=c_uint32, process=c_uint32, thread=c_uint32,
                       cpu=c_uint32, stack=c_uint32, stack_end=c_int)


class Stack(Sized):
    _fields_ = members(location=c_uint32, caller=c_uint32)


class Location(Sized):
    _fields_ = members(offset=c_uint64, vma=c_uint64, image=c_uint32, frame_count=c_uint32, kind=c_int,
                       has_vma=c_bool, is_return_address=c_bool, language=c_char_p)


class Frame(Sized):
    _fields_ = members(function=c_char_p, file=c_char_p, function_offset=c_uint64, line=c_uint32, execution=c_int,
                       has_function_offset=c_bool, is_inlined=c_bool, is_synthetic=c_bool)


Row = TypeVar("Row", bound=Sized)


class Profile:
    """An open profile, for a `with` block. The strings of its rows must be read inside the block."""

    def __init__(self, path: str | os.PathLike[str], options: Options | None = None) -> None:
        self.handle = c_void_p()
        self._options = options  # keeps its callback alive
        call("open", os.fsencode(path), None if options is None else byref(options), byref(self.handle))
        self.info = self.get(Info)

    def __enter__(self) -> "Profile":
        return self

    def __exit__(self, *_: object) -> None:
        library.locus_close(self.handle)
        self.handle = c_void_p()

    def get(self, kind: type[Row], *indexes: int) -> Row:
        """get(Bin, image, event, index) is locus_get_bin(), and likewise for every other struct."""
        row = kind()
        index_type = c_uint64 if kind is Sample else c_uint32
        call("get_" + kind.__name__.lower(), self.handle, *[index_type(index) for index in indexes], byref(row))
        return row

    def all(self, kind: type[Row]) -> Iterator[Row]:
        """The rows of a table that Info counts."""
        return (self.get(kind, index) for index in range(getattr(self.info, kind.__name__.lower() + "_count")))

    def locations_of(self, stack: int) -> Iterator[int]:
        """Leaf first."""
        while stack != NONE:
            node = self.get(Stack, stack)
            yield node.location
            stack = node.caller

    def _convert(self, name: str, *arguments: object) -> int:
        result = c_uint64()
        call(name, self.handle, *arguments, byref(result))
        return result.value

    def offset_to_vma(self, image: int, offset: int) -> int:
        return self._convert("offset_to_vma", c_uint32(image), c_uint64(offset))

    def vma_to_offset(self, image: int, vma: int) -> int:
        return self._convert("vma_to_offset", c_uint32(image), c_uint64(vma))

    def offset_to_address(self, process: int, time_ns: int, image: int, offset: int) -> int:
        return self._convert("offset_to_address", c_uint32(process), c_uint64(time_ns), c_uint32(image),
                             c_uint64(offset))

    def address_to_offset(self, process: int, time_ns: int, address: int) -> tuple[int, int]:
        """Returns the image and the offset."""
        image = c_uint32()
        offset = self._convert("address_to_offset", c_uint32(process), c_uint64(time_ns), c_uint64(address),
                               byref(image))
        return image.value, offset


class Symbolizer:
    """For a `with` block inside that of its profile."""

    def __init__(self, profile: Profile) -> None:
        self.handle = c_void_p()
        call("symbolizer_open", profile.handle, byref(self.handle))

    def __enter__(self) -> "Symbolizer":
        return self

    def __exit__(self, *_: object) -> None:
        library.locus_symbolizer_close(self.handle)
        self.handle = c_void_p()

    def lookup(self, image: int, offset: int, is_return_address: bool = False) -> list[Frame]:
        """The frames' strings must be read before the next lookup."""
        count = c_uint32()
        call("symbolizer_lookup", self.handle, c_uint32(image), c_uint64(offset), c_bool(is_return_address),
             byref(count))
        frames = [Frame() for _ in range(count.value)]
        for index, frame in enumerate(frames):
            call("symbolizer_get_frame", self.handle, c_uint32(index), byref(frame))
        return frames
