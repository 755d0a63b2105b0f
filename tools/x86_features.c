/* Linked into the x86-64 wheel. target_clones and __builtin_cpu_supports read __cpu_model, which
 * zig's runtime library leaves empty, so that the AVX2 code would never be chosen. */
#include <cpuid.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define FEATURE_AVX2 (1u << 10)
#define SAVES_XMM_AND_YMM 6u

HIDDEN struct {
    unsigned vendor, type, subtype, features[1];
} __cpu_model;

HIDDEN __attribute__((constructor)) int __cpu_indicator_init(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX))
        return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & SAVES_XMM_AND_YMM) == SAVES_XMM_AND_YMM && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
        (b & bit_AVX2))
        __cpu_model.features[0] = FEATURE_AVX2;
    return 0;
}
