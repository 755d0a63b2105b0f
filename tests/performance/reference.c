/* The unit of the time budgets. Changing it changes them all, so it stays as it is.
 *
 * It resembles a tracker's workload and working set: scattered byte reads, as in
 * sampling a patch, and then passes of float arithmetic as wide as the core's own vectors. */
#include <stdint.h>

enum { WIDTH = 128, PIXELS = WIDTH * WIDTH, PASSES = 12 };

#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
static void smooth(const float *restrict from, float *restrict to) {
    for (int i = WIDTH; i < PIXELS - WIDTH; i++)
        to[i] = 0.4f * from[i] + 0.15f * (from[i - 1] + from[i + 1] + from[i - WIDTH] + from[i + WIDTH]);
}

float reference(const uint8_t *bytes_64k) {
    _Alignas(64) float a[PIXELS], b[PIXELS] = {0}; /* or its time would vary with the stack alignment */
    uint32_t index = 0;
    for (int i = 0; i < PIXELS; i++) {
        index = (index * 5 + 1) & 0xFFFF;
        a[i] = bytes_64k[index];
    }
    for (int pass = 0; pass < PASSES; pass++) {
        smooth(a, b);
        smooth(b, a);
    }
    return a[PIXELS / 2];
}
