"""Sliding-window search on a grid."""

cimport cython
from libc.math cimport floorf
from libc.string cimport memset

from ..base.geometry cimport Rect, clamp
from ..base.memory cimport Memory
from ..base.peaks cimport Peak, find_maximum
from .window_sampler cimport CELL_SIZE, LANES, WINDOW_SIZE, Lattice, compute_squared_distance


cdef inline int get_first_index(float centre, int count, int step, int patch_size) noexcept nogil:
    """The index of the first of `count` windows around `centre`, all inside the patch."""
    cdef float first = floorf((centre - WINDOW_SIZE // 2) / step + <float>0.5) - (count - 1) // 2
    return <int>clamp(first, 0, (patch_size - WINDOW_SIZE) // step + 1 - count)


cdef inline CentreBox get_window(ScoreMap score_map, float column, float row) noexcept nogil:
    return CentreBox(
        score_map.left + column * score_map.step + WINDOW_SIZE // 2,
        score_map.top + row * score_map.step + WINDOW_SIZE // 2, WINDOW_SIZE, WINDOW_SIZE,
    )


@cython.final
cdef class ScoreMap:
    def __init__(self, Memory memory, int max_windows):
        memory.scratch.reserve(&self.scores, max_windows * sizeof(float))

    cdef void score_windows(
        self, CompressiveTracker tracker, CentreBox centre, int columns, int rows, bint coarse
    ) noexcept nogil:
        cdef int step = CELL_SIZE if coarse else 1
        cdef int left = get_first_index(centre.x, columns, step, tracker.patch.width)
        cdef int top = get_first_index(centre.y, rows, step, tracker.patch.height)
        cdef int row, batch
        cdef Lattice lattice
        self.columns, self.rows, self.step = columns, rows, step
        self.left, self.top = left * step, top * step
        for row in range(rows):
            for batch in range(columns // LANES):
                lattice = tracker.windows.get_window_row(left + batch * LANES, top + row, coarse)
                tracker.compute_responses(lattice, self.scores + row * columns + batch * LANES)

    cdef void cover_patch(self, int patch_size) noexcept nogil:
        self.left, self.top, self.step = 0, 0, CELL_SIZE
        self.columns = self.rows = (patch_size - WINDOW_SIZE) // CELL_SIZE + 1
        memset(self.scores, 0, self.columns * self.rows * sizeof(float))

    cdef void apply_distance_penalty(self, CentreBox origin, float weight) noexcept nogil:
        cdef float* scores = self.scores
        cdef int row, column
        for row in range(self.rows):
            for column in range(self.columns):
                scores[column] -= (
                    weight * compute_squared_distance(get_window(self, column, row), origin)
                )
            scores += self.columns

    cdef CentreBox find_peak(self) noexcept nogil:
        cdef const float* scores = self.scores
        cdef Peak peak = find_maximum(scores, self.columns, Rect(0, 0, self.columns, self.rows))
        cdef int best = (self.rows - 1) // 2 * self.columns + (self.columns - 1) // 2
        # Ties go to the centre, so that the box does not move in a flat image.
        if peak.value > scores[best]:
            best = peak.y * self.columns + peak.x
        cdef float peak_score = scores[best]
        cdef float column = best % self.columns, row = best // self.columns
        if 0 < column < self.columns - 1:
            column += interpolate_peak(scores[best - 1], peak_score, scores[best + 1])
        if 0 < row < self.rows - 1:
            row += interpolate_peak(
                scores[best - self.columns], peak_score, scores[best + self.columns]
            )
        self.peak_score = peak_score
        return get_window(self, column, row)
