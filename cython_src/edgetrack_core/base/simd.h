/* Compiler attributes and SIMD intrinsics that Cython cannot express. See simd.pxd. */
#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#define KERNEL __attribute__((target_clones("avx2", "default"))) void
#define VECTOR_PATH (__builtin_cpu_supports("avx2") ? "avx2" : "sse2")
#else
#define KERNEL __attribute__((noinline)) void
#if defined(__x86_64__)
#define VECTOR_PATH "sse2"
#elif defined(__ARM_NEON)
#define VECTOR_PATH "neon"
#else
#define VECTOR_PATH "scalar"
#endif
#endif
#define INLINED inline __attribute__((always_inline)) void

/* The widest vector that the target holds in one register. */
#if defined(__x86_64__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES), may_alias))
typedef VECTOR_OF(float) floatv;
typedef VECTOR_OF(uint16_t) u16v;

typedef float *__restrict float_out;
typedef uint8_t *__restrict u8_out;
typedef int8_t *__restrict i8_out;
typedef int16_t *__restrict i16_out;
typedef uint16_t *__restrict u16_out;
typedef int32_t *__restrict i32_out;
typedef uint32_t *__restrict u32_out;
typedef uint64_t *__restrict u64_out;

/* The int8 dot product. A module enables it by defining DOT_TIER, its instruction set:
   0 for the baseline, 1 for AVX2, 2 for ARM dotprod or AVX-512 VNNI. */
#ifdef DOT_TIER
#include <string.h>

#if defined(__x86_64__) && DOT_TIER > 0
#include <immintrin.h>
#if DOT_TIER == 2
#define DOT_TARGET __attribute__((target("avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni")))
#include <cpuid.h>
static inline int has_avx512_vnni(void) {
    unsigned a, b, c, d, required = bit_AVX512F | bit_AVX512BW | bit_AVX512VL;
    if (!__builtin_cpu_supports("avx2") || !__get_cpuid_count(7, 0, &a, &b, &c, &d))
        return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); /* does the OS save the AVX-512 state? */
    return (b & required) == required && (c & bit_AVX512VNNI) && (a & 0xE0) == 0xE0;
}
#define DOT_IS_SUPPORTED has_avx512_vnni()
enum { DOT_LANES = 16, DOT_VECTORS = 1, DOT_PIXELS = 8 };
typedef __m512i dot_sums;
#define DOT_ADD(sums, inputs, weights) \
    for (int quad = 0; quad < 4; quad++) \
    *(sums) = _mm512_dpbusd_epi32(*(sums), _mm512_set1_epi32(((const word *)(inputs))[quad]), \
                                  ((const __m512i *)(weights))[quad])
#else
#define DOT_TARGET __attribute__((target("avx2")))
#define DOT_IS_SUPPORTED __builtin_cpu_supports("avx2")
enum { DOT_LANES = 8, DOT_VECTORS = 2, DOT_PIXELS = 4 };
typedef __m256i dot_sums;
#define DOT_PAIRS(inputs, weights, quad) _mm256_maddubs_epi16( \
    _mm256_set1_epi32(((const word *)(inputs))[quad]), ((const __m256i *)(weights))[2 * (quad)])
#define DOT_ADD(sums, inputs, weights) \
    for (int quad = 0; quad < 4; quad += 2) \
    *(sums) = _mm256_add_epi32(*(sums), _mm256_madd_epi16(_mm256_set1_epi16(1), _mm256_add_epi16( \
        DOT_PAIRS(inputs, weights, quad), DOT_PAIRS(inputs, weights, quad + 1))))
#endif

#elif defined(__aarch64__) && DOT_TIER == 2
#include <arm_neon.h>
#include <sys/auxv.h>
#ifdef __clang__
#define DOT_TARGET __attribute__((target("dotprod")))
#else
#define DOT_TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define DOT_IS_SUPPORTED (getauxval(AT_HWCAP) >> 20 & 1)
enum { DOT_LANES = 4, DOT_VECTORS = 4, DOT_PIXELS = 4 };
typedef int32x4_t dot_sums;
#define DOT_QUAD(sums, inputs, weights, quad) *(sums) = vdotq_laneq_s32( \
    *(sums), vld1q_s8((weights) + 64 * quad), vld1q_s8((const int8_t *)(inputs)), quad)
#define DOT_ADD(...) \
    (DOT_QUAD(__VA_ARGS__, 0), DOT_QUAD(__VA_ARGS__, 1), DOT_QUAD(__VA_ARGS__, 2), \
     DOT_QUAD(__VA_ARGS__, 3))

#elif defined(__aarch64__)
#include <arm_neon.h>
/* With a larger tile, clang runs out of registers. */
enum { DOT_LANES = 4, DOT_VECTORS = 2, DOT_PIXELS = 2 };
typedef int32x4x2_t dot_sums; /* two partial sums for each output */
static inline __attribute__((always_inline)) void
DOT_ADD(dot_sums *sums, const uint8_t *inputs, const int8_t *weights) {
    int32x4x4_t quads = vld4q_dup_s32((const int32_t *)inputs);
    int16x8_t low = {0}, high = {0};
    for (int quad = 0; quad < 4; quad++) {
        int8x16_t a = (int8x16_t)quads.val[quad], w = vld1q_s8(weights + 64 * quad);
        low = quad ? vmlal_s8(low, vget_low_s8(w), vget_low_s8(a))
                   : vmull_s8(vget_low_s8(w), vget_low_s8(a));
        high = quad ? vmlal_high_s8(high, w, a) : vmull_high_s8(w, a);
    }
    sums->val[0] = vpadalq_s16(sums->val[0], low);
    sums->val[1] = vpadalq_s16(sums->val[1], high);
}
#define DOT_STORE(out, sums) vst1q_s32(out, vpaddq_s32((sums).val[0], (sums).val[1]))

#elif defined(__ARM_NEON)
#include <arm_neon.h>
enum { DOT_LANES = 2, DOT_VECTORS = 8, DOT_PIXELS = 1 };
typedef int32x4_t dot_sums; /* two partial sums for each output */
#define DOT_QUAD(inputs, weights, quad) vld1_s8((weights) + 64 * quad), \
    vreinterpret_s8_s32(vld1_dup_s32((const word *)(inputs) + quad))
#define DOT_FIRST(...) vmull_s8(__VA_ARGS__)
#define DOT_NEXT(...) vmlal_s8(__VA_ARGS__)
#define DOT_ADD(sums, ...) *(sums) = vpadalq_s16(*(sums), DOT_NEXT(DOT_NEXT(DOT_NEXT( \
    DOT_FIRST(DOT_QUAD(__VA_ARGS__, 0)), DOT_QUAD(__VA_ARGS__, 1)), DOT_QUAD(__VA_ARGS__, 2)), \
    DOT_QUAD(__VA_ARGS__, 3)))
#define DOT_STORE(out, sums) vst1_s32(out, vpadd_s32(vget_low_s32(sums), vget_high_s32(sums)))

#else
enum { DOT_LANES = 1, DOT_VECTORS = 16, DOT_PIXELS = 1 };
typedef int32_t dot_sums;
#define DOT_ADD(sums, inputs, weights) \
    for (int i = 0; i < 16; i++) *(sums) += (inputs)[i] * (weights)[i / 4 * 64 + i % 4]
#endif

typedef int32_t __attribute__((may_alias)) word;
#ifndef DOT_TARGET
#define DOT_TARGET
#define DOT_IS_SUPPORTED (DOT_TIER == 0)
#endif
#ifndef DOT_STORE
#define DOT_STORE(out, sums) memcpy(out, &(sums), sizeof(sums))
#endif
#define DOT_ZERO ((dot_sums){0})
#define DOT_KERNEL DOT_TARGET void
#define DOT_INLINED DOT_TARGET INLINED

/* Without full unrolling, the accumulators spill from their registers. */
#define DOT_STEP(sums, inputs, pixel_count, weights) \
    _Pragma("GCC unroll 16") for (int p = 0; p < (pixel_count); p++) \
    _Pragma("GCC unroll 16") for (int v = 0; v < DOT_VECTORS; v++) \
    DOT_ADD((sums) + p * DOT_VECTORS + v, (inputs)[p], (weights) + v * DOT_LANES * 4)
#endif
