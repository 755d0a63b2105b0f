"""The deformable parts model: templates, deformation cost and part selection."""

cimport cython
from libc.math cimport INFINITY, floorf, sqrtf
from libc.string cimport memcpy, memset

from ..base.geometry cimport clamp, clamp_index
from ..base.memory cimport Memory
from ..imaging.patch cimport Patch
from .integral_histogram cimport MAX_QUADRANT_SIZE
from .score_map cimport interpolate_peak
from .window_sampler cimport CELL_SIZE, CELLS, WINDOW_SIZE

cdef int MARGIN = 2  # cells; a superpixel is uniform, so only its edges localise it
cdef int BACKGROUND_OFFSET = 10  # cells from the window's centre
cdef float OVERLAP_PENALTY = 0.8  # for a new part that covers an existing one
cdef float INITIAL_FRACTION = 0.35  # weight of the initial appearance in a template, against drift
cdef float MIN_WEIGHT = 0.01
cdef float WEIGHT_RATE = 0.1
cdef float REMOVAL_RATIO = 0.25  # of the best part's weight
cdef float MAX_SCALE_CHANGE = 0.05  # per frame
# Scale is not estimated while any part matches poorly, since it is probably occluded.
cdef float MIN_SCALE_MATCH = 0.72
cdef float MATCH_RAMP = 0.15


cdef inline int round_to_int(float value) noexcept nogil:
    return <int>floorf(value + <float>0.5)


cdef inline float compute_norm(Point a) noexcept nogil:
    return sqrtf(a.x * a.x + a.y * a.y)


cdef inline Point compute_offset(Point a, Point b) noexcept nogil:
    return Point(b.x - a.x, b.y - a.y)


cdef inline Point get_anchor_position(const Part* part, CentreBox window) noexcept nogil:
    return Point(
        window.x / CELL_SIZE + part.anchor.x * window.w / WINDOW_SIZE,
        window.y / CELL_SIZE + part.anchor.y * window.h / WINDOW_SIZE,
    )


cdef void set_part_geometry(Part* part, Rect rect) noexcept nogil:
    cdef int half_width = min((rect.right - rect.left + MARGIN + 1) // 2, <int>MAX_QUADRANT_SIZE)
    cdef int half_height = min((rect.bottom - rect.top + MARGIN + 1) // 2, <int>MAX_QUADRANT_SIZE)
    part.template.half_width, part.template.half_height = half_width, half_height
    part.anchor = Point(
        clamp_index((rect.left + rect.right) // 2, half_width, CELLS - half_width) - CELLS // 2,
        clamp_index((rect.top + rect.bottom) // 2, half_height, CELLS - half_height) - CELLS // 2,
    )


cdef float compute_overlap_fraction(const Part* part, const Part* other) noexcept nogil:
    cdef float width = 2 * part.template.half_width, height = 2 * part.template.half_height
    cdef float overlap_x = (
        width / 2 + other.template.half_width - abs(part.anchor.x - other.anchor.x)
    )
    cdef float overlap_y = (
        height / 2 + other.template.half_height - abs(part.anchor.y - other.anchor.y)
    )
    return clamp(overlap_x / width, 0, 1) * clamp(overlap_y / height, 0, 1)


cdef float match_background(
    IntegralHistogram histograms, const Part* part, CentreBox window
) noexcept nogil:
    """The mean match score at eight positions around the window."""
    cdef int i, x = round_to_int(window.x / CELL_SIZE), y = round_to_int(window.y / CELL_SIZE)
    cdef float total = 0
    for i in range(9):
        if i != 4:
            histograms.add_match_scores(
                &part.template, x + (i % 3 - 1) * BACKGROUND_OFFSET,
                y + (i // 3 - 1) * BACKGROUND_OFFSET, 1, 1, 1, &total,
            )
    return total / 8


cdef void blend_template(
    IntegralHistogram histograms, Part* part, CentreBox window, float learning_rate
) noexcept nogil:
    """Interpolates the template bilinearly: rounding the position would make parts drift."""
    cdef Template observed = part.template
    cdef Point position = get_anchor_position(part, window)
    cdef int corner, i, x, y
    cdef float fraction
    for i in range(TEMPLATE_SIZE):
        part.mean_counts[i] *= 1 - learning_rate
    for corner in range(4):
        x, y = <int>floorf(position.x) + corner % 2, <int>floorf(position.y) + corner // 2
        fraction = learning_rate * (1 - abs(x - position.x)) * (1 - abs(y - position.y))
        histograms.extract_template(&observed, x, y)
        for i in range(TEMPLATE_SIZE):
            part.mean_counts[i] += fraction * observed.counts[i]
    if learning_rate == 1:
        memcpy(part.initial_counts, part.mean_counts, sizeof(part.initial_counts))
    for i in range(TEMPLATE_SIZE):
        part.template.counts[i] = <int>(
            INITIAL_FRACTION * part.initial_counts[i]
            + (1 - INITIAL_FRACTION) * part.mean_counts[i] + <float>0.5
        )


cdef inline float sum_weights(PartsModel self) noexcept nogil:
    cdef float total = 0
    cdef int i
    for i in range(self.count):
        total += self.parts[i].weight
    return total


cdef inline float compute_spring_cost(PartsModel self, int index, Point position) noexcept nogil:
    """The mean deformation cost of part `index`, if it were at `position`.

    For a spring of length l, rest length r and rotation t, the squared displacement is
    (l - r)^2 + 2 l r (1 - cos t): one term for distance and one for orientation.
    """
    cdef Point change
    cdef float cost = 0
    cdef int j
    for j in range(self.count):
        if j != index:
            change = compute_offset(
                compute_offset(self.parts[index].anchor, self.parts[j].anchor),
                compute_offset(position, self.parts[j].position),
            )
            cost += change.x * change.x + change.y * change.y
    return self.stiffness * cost / (self.count - 1)


cdef void optimise_position(PartsModel self, int index, Point origin) noexcept nogil:
    """Coordinate ascent: moves one part to its best position in the region from `origin`."""
    cdef Part* part = self.parts + index
    cdef float scores[SEARCH_SIZE * SEARCH_SIZE]
    cdef int i, best = 0
    for i in range(SEARCH_SIZE * SEARCH_SIZE):
        scores[i] = part.match_scores[i] - compute_spring_cost(
            self, index, Point(origin.x + i % SEARCH_SIZE, origin.y + i // SEARCH_SIZE)
        )
        if scores[i] > scores[best]:
            best = i
    part.match_score = part.match_scores[best]
    part.position = Point(origin.x + best % SEARCH_SIZE, origin.y + best // SEARCH_SIZE)
    if 0 < best % SEARCH_SIZE < SEARCH_SIZE - 1:
        part.position.x += interpolate_peak(scores[best - 1], scores[best], scores[best + 1])
    if 0 < best // SEARCH_SIZE < SEARCH_SIZE - 1:
        part.position.y += interpolate_peak(
            scores[best - SEARCH_SIZE], scores[best], scores[best + SEARCH_SIZE]
        )


cdef float estimate_scale_change(PartsModel self) noexcept nogil:
    """The least-squares stretch of the springs, attenuated where they disagree."""
    cdef float mean = 0, mean_square = 0, total = 1e-9, worst_match = 1
    cdef float rest_length, stretch, weight
    cdef const Part* a
    cdef const Part* b
    cdef int i, j
    for i in range(self.count):
        worst_match = min(worst_match, self.parts[i].match_score)
        for j in range(i):
            a, b = self.parts + i, self.parts + j
            rest_length = compute_norm(compute_offset(a.anchor, b.anchor))
            stretch = compute_norm(compute_offset(a.position, b.position)) - rest_length
            weight = a.weight * b.weight
            mean += weight * rest_length * stretch
            mean_square += weight * stretch * stretch
            total += weight * rest_length * rest_length
    mean, mean_square = mean / total, mean_square / total
    cdef float agreement = mean * mean / (mean_square + <float>1e-9)
    cdef float reliability = clamp((worst_match - MIN_SCALE_MATCH) / MATCH_RAMP, 0, 1)
    return clamp(mean * agreement * agreement * reliability, -MAX_SCALE_CHANGE, MAX_SCALE_CHANGE)


@cython.final
cdef class PartsModel:
    def __init__(self, Memory memory, Patch patch, settings):
        self.histograms = IntegralHistogram(memory, patch)
        self.max_count, self.stiffness = settings.parts, settings.stiffness
        self.learning_rate = settings.part_rate
        memory.state.reserve(&self.parts, MAX_PARTS * sizeof(Part))

    cdef void reset(self) noexcept nogil:
        self.count = 0

    cdef void add_parts(self, CentreBox window, const Rect* pool, int pool_size) noexcept nogil:
        cdef Part candidate
        cdef Point position
        cdef float score, best
        cdef int i, j
        memset(&candidate, 0, sizeof(Part))
        while pool_size and self.count < self.max_count:
            best = -INFINITY
            for i in range(pool_size):
                set_part_geometry(&candidate, pool[i])
                position = get_anchor_position(&candidate, window)
                self.histograms.extract_template(
                    &candidate.template, round_to_int(position.x), round_to_int(position.y)
                )
                score = 1 - match_background(self.histograms, &candidate, window)
                candidate.weight = max(score, MIN_WEIGHT)
                for j in range(self.count):
                    score -= OVERLAP_PENALTY * compute_overlap_fraction(&candidate, self.parts + j)
                if score > best:
                    self.parts[self.count], best = candidate, score
            blend_template(self.histograms, self.parts + self.count, window, 1)
            self.count += 1

    cdef void remove_weak_part(self) noexcept nogil:
        cdef int i, worst = 0, best = 0
        for i in range(self.count):
            if self.parts[i].weight < self.parts[worst].weight:
                worst = i
            if self.parts[i].weight > self.parts[best].weight:
                best = i
        if (
            self.count > MIN_PARTS
            and self.parts[worst].weight < REMOVAL_RATIO * self.parts[best].weight
        ):
            self.count -= 1
            self.parts[worst] = self.parts[self.count]

    cdef void add_match_scores(self, ScoreMap score_map, float gain) noexcept nogil:
        cdef int i, x = (score_map.left + WINDOW_SIZE // 2) // CELL_SIZE
        cdef int y = (score_map.top + WINDOW_SIZE // 2) // CELL_SIZE
        cdef const Part* part
        for i in range(self.count):
            part = self.parts + i
            self.histograms.add_match_scores(
                &part.template, x + <int>part.anchor.x, y + <int>part.anchor.y, score_map.columns,
                score_map.rows, gain * part.weight / sum_weights(self), score_map.scores,
            )

    cdef float fit_parts(self, CentreBox window) noexcept nogil:
        cdef Point origins[MAX_PARTS]
        cdef float energy = 0
        cdef Part* part
        cdef int i, _
        for i in range(self.count):
            part = self.parts + i
            part.position = get_anchor_position(part, window)
            origins[i] = Point(
                round_to_int(part.position.x) - MAX_DISPLACEMENT,
                round_to_int(part.position.y) - MAX_DISPLACEMENT
            )
            memset(part.match_scores, 0, sizeof(part.match_scores))
            self.histograms.add_match_scores(
                &part.template, <int>origins[i].x, <int>origins[i].y, SEARCH_SIZE, SEARCH_SIZE, 1,
                part.match_scores
            )
        for _ in range(2):
            for i in range(self.count):
                optimise_position(self, i, origins[i])
        for i in range(self.count):
            part = self.parts + i
            energy += part.weight * (part.match_score - compute_spring_cost(self, i, part.position))
        return energy / sum_weights(self)

    cdef CentreBox estimate_window(self) noexcept nogil:
        cdef float scale = 1 + estimate_scale_change(self)
        cdef CentreBox window = CentreBox(0, 0, scale * WINDOW_SIZE, scale * WINDOW_SIZE)
        cdef const Part* part
        cdef float fraction
        cdef int i
        for i in range(self.count):
            part = self.parts + i
            fraction = part.weight / sum_weights(self)
            window.x += fraction * CELL_SIZE * (part.position.x - part.anchor.x)
            window.y += fraction * CELL_SIZE * (part.position.y - part.anchor.y)
        return window

    cdef void update_weights(self, CentreBox window) noexcept nogil:
        cdef Part* part
        cdef float margin
        cdef int i
        for i in range(self.count):
            part = self.parts + i
            margin = part.match_score - match_background(self.histograms, part, window)
            part.weight += WEIGHT_RATE * (max(margin, MIN_WEIGHT) - part.weight)

    cdef void update_templates(self, CentreBox window, float learning_rate) noexcept nogil:
        cdef int i
        for i in range(self.count):
            blend_template(self.histograms, self.parts + i, window, learning_rate)
