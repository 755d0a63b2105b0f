"""The Python interface shared by all trackers."""

from .frame cimport close_frame, open_frame, update_intensity_range
from .geometry cimport clamp, compute_normalised_distance, scale_box, warp_box
from .simd cimport VECTOR_PATH

MAX_AGE = HISTORY_LENGTH - 1

cdef float NOMINAL_FRAME_RATE = 30
cdef float MIN_ELAPSED = 0.01  # in units of `elapsed`
cdef float MAX_ELAPSED = 1e6
cdef float INTENSITY_REGION_SCALE = 4  # box sizes over which a 16-bit frame's range is measured
cdef float INTENSITY_RATE = 0.05
cdef float SIZE_NOISE = 1.2  # the factor by which a tracker's error in a size typically varies


cdef inline float remove_size_noise(float size, float corrected_size) noexcept nogil:
    """Keeps only that part of the tracked change since a late correction which exceeds noise."""
    return clamp(corrected_size, size / SIZE_NOISE, size * SIZE_NOISE)


def get_vector_path():
    """Returns the name of the SIMD instruction set that the kernels use on this CPU."""
    return VECTOR_PATH.decode("ascii")


cdef class BaseTracker:
    def __cinit__(self, settings, uint64_t seed, *_):
        self.memory = Memory()
        self.memory.state.reserve(&self.box_history, HISTORY_LENGTH * sizeof(CentreBox))
        self.seed = seed

    @property
    def memory_bytes(self):
        return self.memory.size

    def init(self, tuple arrays, box, time):
        """Initialises the model on a new target, and returns (box, confidence, state).

        `arrays` holds the frame's planes, `box` is (x, y, w, h) in pixels, and `time` is the
        frame's timestamp in seconds, or None.
        """
        cdef Frame frame
        try:
            self.acquire_frame(&frame, arrays, True)
            self.box = self.to_centre_box(box)
            self.reset_state()
            self.advance_clock(time)
            with nogil:
                update_intensity_range(
                    &frame, scale_box(self.box, INTENSITY_REGION_SCALE), &self.low_level,
                    &self.high_level, 1
                )
                self.box_history[0] = self.box
                self.init_model(&frame)
        finally:
            self.release_frame(&frame)
        return self.get_estimate()

    def update(self, tuple arrays, time, motion):
        """Tracks the target into the next frame, and returns (box, confidence, state).

        `time` is in seconds, or None. `motion` is the camera's 2x3 affine transform since the
        previous frame, as six numbers in row order, or None.
        """
        cdef Frame frame
        cdef AffineTransform affine
        cdef double xx, xy, x0, yx, yy, y0
        try:
            self.acquire_frame(&frame, arrays, False)
            self.elapsed = self.advance_clock(time)
            if motion is not None:
                xx, xy, x0, yx, yy, y0 = motion
                affine = AffineTransform(
                    xx, xy * self.scale_y / self.scale_x, x0 / self.scale_x,
                    yx * self.scale_x / self.scale_y, yy, y0 / self.scale_y,
                )
                self.apply_camera_motion(&affine)
            with nogil:
                update_intensity_range(
                    &frame, scale_box(self.box, INTENSITY_REGION_SCALE), &self.low_level,
                    &self.high_level, INTENSITY_RATE,
                )
                self.track_frame(&frame)
                self.update_count += 1
                self.box = self.clip_box(self.box)
                self.box_history[self.update_count % HISTORY_LENGTH] = self.box
        finally:
            self.release_frame(&frame)
        return self.get_estimate()

    def correct(self, tuple arrays, box, unsigned int age, CorrectionMode mode):
        """Applies an external (x, y, w, h) `box`, measured in the frame of `age` updates ago.

        Returns (accepted, (box, confidence, state)), with the estimate for the latest frame.
        """
        cdef Frame frame
        cdef CentreBox tracked, corrected
        cdef CentreBox* current
        cdef bint accepted
        age = min(age, self.update_count)
        try:
            self.acquire_frame(&frame, arrays, False)
            tracked = self.box_history[(self.update_count - age) % HISTORY_LENGTH]
            self.box = corrected = self.to_centre_box(box)
            with nogil:
                update_intensity_range(
                    &frame, scale_box(corrected, INTENSITY_REGION_SCALE), &self.low_level,
                    &self.high_level, 0
                )
                accepted = self.apply_correction(&frame, tracked, mode)
                if accepted:
                    self.revise_history(tracked, corrected, age)
                if accepted and age:
                    current = &self.box_history[self.update_count % HISTORY_LENGTH]
                    if mode != ASSOCIATED:  # a detector's size is no more exact than the track's
                        current.w = remove_size_noise(current.w, corrected.w)
                        current.h = remove_size_noise(current.h, corrected.h)
                    self.set_current_box(current[0])
        finally:
            self.release_frame(&frame)
        return accepted, self.get_estimate()

    cdef void revise_history(
        self, CentreBox tracked, CentreBox corrected, unsigned int age
    ) noexcept nogil:
        """Corrects the last `age` boxes, keeping their motion only if the track was on target."""
        cdef CentreBox past
        cdef unsigned int i, index
        for i in range(age + 1):
            index = (self.update_count - i) % HISTORY_LENGTH
            past = (
                self.box_history[index]
                if compute_normalised_distance(tracked, corrected) < 1 else tracked
            )
            self.box_history[index] = self.clip_box(CentreBox(
                past.x + corrected.x - tracked.x, past.y + corrected.y - tracked.y,
                past.w * corrected.w / tracked.w, past.h * corrected.h / tracked.h,
            ))

    def get_past_box(self, unsigned int age):
        """Returns (x, y, w, h) as of `age` updates ago, or the initial box if there were fewer."""
        return self.to_corner_box(
            self.box_history[(self.update_count - min(age, self.update_count)) % HISTORY_LENGTH]
        )

    cdef int acquire_frame(self, Frame* frame, tuple arrays, bint is_first) except -1:
        """Call `release_frame` afterwards, even if this raises."""
        frame.view_count = -1
        if self.is_busy:
            raise RuntimeError("this tracker is in use on another thread")
        self.is_busy = True
        open_frame(frame, arrays)
        if is_first:
            self.frame_width, self.frame_height = frame.width, frame.height
        self.scale_x = <double>frame.width / self.frame_width
        self.scale_y = <double>frame.height / self.frame_height
        frame.width, frame.height = self.frame_width, self.frame_height
        return 0

    cdef void release_frame(self, Frame* frame) noexcept:
        if frame.view_count >= 0:
            close_frame(frame)
            self.is_busy = False

    cdef void reset_state(self) noexcept nogil:
        self.memory.state.fill(0)
        self.rng.state, self.update_count, self.elapsed, self.has_time = self.seed, 0, 1, False
        self.low_level = self.high_level = 0

    cdef float advance_clock(self, time) except -1:
        cdef float elapsed = 1
        if time is not None:
            # Ignore a timestamp that repeats or decreases, as after a camera is reopened.
            if self.has_time and time > self.time:
                elapsed = clamp(
                    (<double>time - self.time) * NOMINAL_FRAME_RATE, MIN_ELAPSED, MAX_ELAPSED
                )
            self.time = time
        self.has_time = time is not None
        return elapsed

    cdef CentreBox to_centre_box(self, box) except *:
        cdef double x, y, w, h
        x, y, w, h = box
        return self.clip_box(CentreBox(
            (x + w / 2) / self.scale_x, (y + h / 2) / self.scale_y, w / self.scale_x,
            h / self.scale_y
        ))

    cdef tuple to_corner_box(self, CentreBox box):
        cdef double w = box.w * self.scale_x, h = box.h * self.scale_y
        return box.x * self.scale_x - w / 2, box.y * self.scale_y - h / 2, w, h

    cdef tuple get_estimate(self):
        self.box = self.clip_box(self.box)
        return self.to_corner_box(self.box), clamp(self.confidence, 0, 1), <int>self.state

    cdef void set_initial_state(self, bint has_content) noexcept nogil:
        self.confidence, self.state = has_content, TRACKING if has_content else COASTING

    cdef CentreBox clip_box(self, CentreBox box) noexcept nogil:
        box.x, box.w = clamp(box.x, 0, self.frame_width), clamp(box.w, 1, 2 * self.frame_width)
        box.y, box.h = clamp(box.y, 0, self.frame_height), clamp(box.h, 1, 2 * self.frame_height)
        return box

    cdef void init_model(self, const Frame* frame) noexcept nogil:
        pass

    cdef void track_frame(self, const Frame* frame) noexcept nogil:
        pass

    cdef bint apply_correction(
        self, const Frame* frame, CentreBox tracked_box, CorrectionMode mode
    ) noexcept nogil:
        return True

    cdef void apply_camera_motion(self, const AffineTransform* motion) noexcept nogil:
        self.box = self.clip_box(warp_box(self.box, motion))

    cdef void set_current_box(self, CentreBox box) noexcept nogil:
        self.box = box
