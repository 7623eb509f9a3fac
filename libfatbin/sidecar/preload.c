#include "sidecar/preload.h"

#include "base/text.h"

/* A 32-bit ELF library with no code and no symbol. All our systems are little-endian. */
struct empty_library {
    char identity[16];
    uint16_t type, machine;
    uint32_t version, entry, segments_offset, sections_offset, flags;
    uint16_t header_size, segment_size, segment_count, section_size, section_count, names_index;
    struct {
        uint32_t type, offset, address, physical_address, size, memory_size, flags, alignment;
    } segments[3];
    uint32_t dynamic[6][2];
    uint32_t hash[4];
    uint32_t symbol[4];
    char strings[32];
};

enum {
    SHARED_OBJECT = 3,
    MACHINE_386 = 3,
    MACHINE_ARM = 40,
    ARM_EABI_5 = 0x05000000,
    SEGMENT_LOAD = 1,
    SEGMENT_DYNAMIC = 2,
    SEGMENT_STACK = 0x6474E551,
    READ_AND_WRITE = 6,
    TAG_HASH = 4,
    TAG_STRINGS = 5,
    TAG_SYMBOLS = 6,
    TAG_STRINGS_SIZE = 10,
    TAG_SYMBOL_SIZE = 11,
};

#define AT(field) offsetof(struct empty_library, field)

/* Without a segment for the stack, the loader would make the stack executable. */
static const struct empty_library empty = {
    .identity = "\177ELF\1\1\1",
    .type = SHARED_OBJECT,
    .version = 1,
    .segments_offset = AT(segments),
    .header_size = AT(segments),
    .segment_size = sizeof *empty.segments,
    .segment_count = COUNT_OF(empty.segments),
    .segments = {{SEGMENT_LOAD, 0, 0, 0, sizeof empty, sizeof empty, READ_AND_WRITE, 1 << 16},
                 {SEGMENT_DYNAMIC, AT(dynamic), AT(dynamic), AT(dynamic), sizeof empty.dynamic,
                  sizeof empty.dynamic, READ_AND_WRITE, 4},
                 {.type = SEGMENT_STACK, .flags = READ_AND_WRITE}},
    .dynamic = {{TAG_HASH, AT(hash)},
                {TAG_STRINGS, AT(strings)},
                {TAG_SYMBOLS, AT(symbol)},
                {TAG_STRINGS_SIZE, sizeof empty.strings},
                {TAG_SYMBOL_SIZE, sizeof empty.symbol}},
    .hash = {1, 1},
    .strings = "\0" SIDECAR_INTERFACE,
};

/* The kernel gives these names, but glibc 2.26 and later have two more for Intel's processors. */
static const struct platform {
    const char *library_ending;
    const char *name;
    uint16_t machine; /* It is 0 unless the platform is a 32-bit one. */
} platforms[] = {
    {"-x86_64.so", "x86_64", 0},         {"-x86_64.so", "haswell", 0},
    {"-x86_64.so", "xeon_phi", 0},       {"-x86_64.so", "i686", MACHINE_386},
    {"-aarch64.so", "aarch64", 0},       {"-aarch64.so", "v8l", MACHINE_ARM},
    {"-aarch64.so", "v7l", MACHINE_ARM},
};

static bool add_platform(struct pool *pool, const struct sidecar *sidecar,
                         const struct platform *platform, struct activation_file file,
                         activation_list *files, struct error *error) {
    if (platform->machine) {
        struct empty_library *library = POOL_NEW(pool, struct empty_library, 1, error);
        if (!library)
            return false;
        *library = empty;
        library->machine = platform->machine;
        library->flags = platform->machine == MACHINE_ARM ? ARM_EABI_5 : 0;
        file.content = bytes_of(library, sizeof *library);
    }
    file.path = pool_format(pool, error, "%s" PRELOAD_PATH("%s"), sidecar->path, platform->name);
    return file.path && VECTOR_PUSH(pool, error, files, file);
}

bool preload_list(struct pool *pool, const struct sidecar *sidecar,
                  const struct sidecar_library *library, activation_list *files,
                  struct error *error) {
    struct activation_file file = {.content = library->content};
    for (size_t i = 0; i < COUNT_OF(platforms); i++) {
        if (text_ends_with(library->name, platforms[i].library_ending) &&
            !add_platform(pool, sidecar, &platforms[i], file, files, error))
            return false;
    }
    return true;
}
