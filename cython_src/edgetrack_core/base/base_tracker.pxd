# The base class of all trackers. A subclass reserves its buffers in `memory` in `__init__`, calls
# `memory.commit()`, and overrides `init_model`, `track_frame` and `apply_correction`, which set
# `box`, `confidence` and `state`. Boxes are in the pixels of the frame passed to `init`.

from libc.stdint cimport uint64_t

from .frame cimport Frame
from .geometry cimport AffineTransform, CentreBox
from .memory cimport Memory
from .rng cimport Rng


cdef enum TrackState:
    TRACKING
    COASTING
    LOST

# How an external correction is validated.
cpdef enum CorrectionMode:
    VALIDATE  # may be a false detection: check it against the appearance model
    ASSOCIATED  # already matched to this track by data association
    FORCE  # the operator's override

cdef enum:
    HISTORY_LENGTH = 256  # updates


cdef class BaseTracker:
    cdef readonly Memory memory
    cdef Rng rng
    cdef CentreBox box
    cdef float confidence
    cdef TrackState state
    # Time since the previous frame, in units of 1/30 s; 1 if frames have no timestamps.
    cdef float elapsed

    cdef readonly uint64_t seed
    cdef float frame_width, frame_height
    cdef double scale_x, scale_y  # from that size to the latest frame's
    cdef float low_level, high_level  # intensity range of 16-bit frames
    cdef double time
    cdef bint has_time, is_busy
    cdef CentreBox* box_history
    cdef unsigned int update_count

    # Called with the state arena zeroed, the RNG reseeded and `box` set. Resets all other state.
    cdef void init_model(self, const Frame* frame) noexcept nogil
    cdef void track_frame(self, const Frame* frame) noexcept nogil
    # `box` holds an external box for the same target: moves the track there and keeps the model.
    # `tracked_box` is the tracker's own estimate in that frame. Returns False to reject the box.
    cdef bint apply_correction(
        self, const Frame* frame, CentreBox tracked_box, CorrectionMode mode
    ) noexcept nogil
    # Warps every stored position by the camera motion since the previous frame.
    cdef void apply_camera_motion(self, const AffineTransform* motion) noexcept nogil
    # After a delayed correction: `box` is the target's position in the latest frame.
    cdef void set_current_box(self, CentreBox box) noexcept nogil

    # The state for an external box: TRACKING, or COASTING if the box is featureless.
    cdef void set_initial_state(self, bint has_content) noexcept nogil
    # Returns a finite box, centred inside the frame, from 1 pixel to twice the frame in size.
    cdef CentreBox clip_box(self, CentreBox box) noexcept nogil

    cdef int acquire_frame(self, Frame* frame, tuple arrays, bint is_first) except -1
    cdef void release_frame(self, Frame* frame) noexcept
    cdef void revise_history(
        self, CentreBox tracked, CentreBox corrected, unsigned int age
    ) noexcept nogil
    cdef void reset_state(self) noexcept nogil
    cdef CentreBox to_centre_box(self, box) except *
    cdef tuple to_corner_box(self, CentreBox box)
    cdef tuple get_estimate(self)
    cdef float advance_clock(self, time) except -1
