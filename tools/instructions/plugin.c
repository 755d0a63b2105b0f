/* A qemu TCG plugin that counts the instructions a guest runs between two markers.
 *
 * A marker is a system call whose first argument is MARKER. The file named by `out=` gets a line
 * "span COUNT" for each pair of markers, and at exit "block ADDRESS LENGTH EXECUTION_COUNT" for
 * each block that ran inside one. Debian ships no qemu-plugin.h, so the calls are declared here. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARKER 0x6ED6E012

struct translation;
uint64_t qemu_plugin_tb_vaddr(const struct translation *);
size_t qemu_plugin_tb_n_insns(const struct translation *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct translation *, void (*)(unsigned, void *), int,
                                          void *);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, void (*)(uint64_t, unsigned, int64_t, uint64_t));
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);

int qemu_plugin_version = PLUGIN_VERSION;

struct block {
    uint64_t address, length, execution_count;
    struct block *next;
};

static struct block *blocks;
static FILE *out;
static uint64_t count;
static int is_counting;

static void on_execute(unsigned cpu, void *data) {
    struct block *block = data;
    if (is_counting) {
        block->execution_count++;
        count += block->length;
    }
}

static void on_translate(uint64_t id, struct translation *translation) {
    struct block *block = malloc(sizeof *block);
    *block = (struct block){qemu_plugin_tb_vaddr(translation), qemu_plugin_tb_n_insns(translation),
                            0, blocks};
    blocks = block;
    qemu_plugin_register_vcpu_tb_exec_cb(translation, on_execute, 0, block);
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, uint64_t first_argument) {
    if (first_argument != MARKER)
        return;
    if (is_counting)
        fprintf(out, "span %" PRIu64 "\n", count);
    is_counting = !is_counting;
    count = 0;
}

static void on_guest_exit(uint64_t id, void *unused) {
    for (struct block *block = blocks; block; block = block->next)
        if (block->execution_count)
            fprintf(out, "block %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", block->address,
                    block->length, block->execution_count);
    fclose(out);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    if (argc != 1 || !(out = fopen(argv[0] + strlen("out="), "w")))
        return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    qemu_plugin_register_atexit_cb(id, on_guest_exit, NULL);
    return 0;
}
