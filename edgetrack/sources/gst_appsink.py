"""Pulls samples from an appsink through GStreamer's C API, since PyGObject copies their memory.

The structures mirror GStreamer 1.x's public, ABI-stable headers, up to the last field used.
"""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

from edgetrack.tracking.pixel_formats import Pixels

_MAP_READ = 1
_FORMAT_TIME = 3
_MAX_PLANES = 4


class _MiniObject(ctypes.Structure):
    _fields_ = (
        ("type", c_size_t),
        ("refcount_lockstate_flags", c_int * 3),
        ("copy_dispose_free", c_void_p * 3),
        ("private_uint", c_uint),
        ("private_pointer", c_void_p),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (("mini_object", _MiniObject), ("pool", c_void_p), ("pts", c_uint64))


class _VideoMeta(ctypes.Structure):
    _fields_ = (
        ("meta_flags", c_int),
        ("meta_info", c_void_p),
        ("buffer", c_void_p),
        ("flags_format_id", c_int * 3),
        ("width_height_plane_count", c_uint * 3),
        ("offset", c_size_t * _MAX_PLANES),
        ("stride", c_int * _MAX_PLANES),
    )


class _MapInfo(ctypes.Structure):
    _fields_ = (
        ("memory", c_void_p),
        ("flags", c_int),
        ("data", c_void_p),
        ("size", c_size_t),
        ("maxsize", c_size_t),
        ("private", c_void_p * 8),
    )


@functools.cache
def _load_api() -> SimpleNamespace:
    # Only the pull blocks, so only it releases the GIL: CDLL does, and PyDLL does not.
    core, video = ctypes.PyDLL("libgstreamer-1.0.so.0"), ctypes.PyDLL("libgstvideo-1.0.so.0")
    app = ctypes.CDLL("libgstapp-1.0.so.0")
    prototypes: list[tuple[ctypes.CDLL, str, Any, list[Any]]] = [
        (app, "gst_app_sink_try_pull_sample", c_void_p, [c_void_p, c_uint64]),
        (core, "gst_mini_object_ref", c_void_p, [c_void_p]),
        (core, "gst_mini_object_unref", None, [c_void_p]),
        (core, "gst_sample_get_buffer", c_void_p, [c_void_p]),
        (core, "gst_sample_get_caps", c_void_p, [c_void_p]),
        (core, "gst_sample_get_segment", c_void_p, [c_void_p]),
        (core, "gst_caps_to_string", c_void_p, [c_void_p]),
        (core, "g_free", None, [c_void_p]),
        (core, "gst_segment_to_running_time", c_uint64, [c_void_p, c_int, c_uint64]),
        (core, "gst_buffer_map", c_int, [c_void_p, POINTER(_MapInfo), c_int]),
        (core, "gst_buffer_unmap", None, [c_void_p, POINTER(_MapInfo)]),
        (core, "gst_buffer_peek_memory", c_void_p, [c_void_p, c_uint]),
        (core, "gst_memory_is_type", c_int, [c_void_p, c_char_p]),
        (video, "gst_buffer_get_video_meta", POINTER(_VideoMeta), [c_void_p]),
        (ctypes.pythonapi, "PyCapsule_GetPointer", c_void_p, [ctypes.py_object, c_char_p]),
    ]
    api = SimpleNamespace()
    for library, name, result_type, argument_types in prototypes:
        function = library[name]
        function.restype, function.argtypes = result_type, argument_types
        setattr(api, name, function)
    return api


class Sample:
    """Owns a GstSample, mapped for reading until the last array that views it is freed."""

    def __init__(self, pointer: int) -> None:
        self._api = api = _load_api()
        self._pointer = pointer
        self._buffer = api.gst_sample_get_buffer(pointer)
        self._map_info = _MapInfo()
        self._is_mapped = api.gst_buffer_map(self._buffer, self._map_info, _MAP_READ)
        if not self._is_mapped:
            raise OSError("GStreamer: a frame is in memory that the CPU cannot read")
        self.pts: int = _Buffer.from_address(self._buffer).pts  # Nanoseconds.
        self.__array_interface__ = {
            "version": 3,
            "shape": (self._map_info.size,),
            "typestr": "|u1",
            "data": (self._map_info.data, True),
        }

    def __del__(self) -> None:
        if self._is_mapped:
            self._api.gst_buffer_unmap(self._buffer, self._map_info)
        self._api.gst_mini_object_unref(self._pointer)

    def get_bytes(self) -> Pixels:
        """Returns a read-only, one-dimensional view of the buffer."""
        return np.asarray(self)

    def get_plane_layout(self) -> tuple[list[int], list[int]] | None:
        """Returns the planes' offsets and strides in bytes, if the buffer overrides the caps'."""
        meta = self._api.gst_buffer_get_video_meta(self._buffer)
        return (meta.contents.offset[:], meta.contents.stride[:]) if meta else None

    def get_running_time(self) -> int:
        """Returns `pts` as the pipeline's running time, in nanoseconds."""
        segment = self._api.gst_sample_get_segment(self._pointer)
        return int(self._api.gst_segment_to_running_time(segment, _FORMAT_TIME, self.pts))

    def is_in_system_memory(self) -> bool:
        memory = self._api.gst_buffer_peek_memory(self._buffer, 0)
        return bool(self._api.gst_memory_is_type(memory, b"SystemMemory"))


class AppSink:
    """Wraps a PyGObject appsink. `caps_text` describes the sample that was pulled last."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.caps_text = ""
        self._api = _load_api()
        self._pointer = self._api.PyCapsule_GetPointer(element.__gpointer__, None)
        self._caps: int | None = None

    def pull_sample(self, timeout_nanoseconds: int) -> Sample | None:
        """Returns None after the timeout, or at the end of the stream."""
        api = self._api
        if not (pointer := api.gst_app_sink_try_pull_sample(self._pointer, timeout_nanoseconds)):
            return None
        sample = Sample(pointer)
        # Caps are one object until they change. The reference keeps its address from being reused.
        if (caps := api.gst_sample_get_caps(pointer)) != self._caps:
            self.release_caps()
            self._caps = api.gst_mini_object_ref(caps)
            text = api.gst_caps_to_string(caps)
            self.caps_text = ctypes.string_at(text).decode()
            api.g_free(text)
        return sample

    def release_caps(self) -> None:
        if self._caps is not None:
            self._api.gst_mini_object_unref(self._caps)
            self._caps = None
