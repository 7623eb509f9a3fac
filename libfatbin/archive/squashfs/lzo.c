/* A stream is a run of literals, and then copies of earlier output, each with up to three literals
 * or another run after it. Linux's Documentation/staging/lzo.rst describes the instructions. */
#include "archive/squashfs/lzo.h"

#include "base/bytes.h"

#include <sqfs/error.h>
#include <sqfs/io.h>

/* The first opcode of each kind of copy, and how far back it reaches. */
enum {
    FAR_COPY = 16,
    MIDDLE_COPY = 32,
    NEAR_COPY = 64,
    NEAR_REACH = 2048,
    MIDDLE_REACH = 16384,
    FAR_REACH = 49151,
    NEAR_LENGTH_LIMIT = 8,
    /* The bits of an opcode that hold a length. */
    RUN_MASK = 15,
    FAR_MASK = 7,
    MIDDLE_MASK = 31,

    FIRST_RUN_BIAS = 17,
    SHORTEST_RUN = 4,
    OPTIONS_SIZE = 10, /* With their header. */
};

struct output {
    uint8_t *data;
    size_t size;
    size_t room;
    bool is_full;
};

static void put(struct output *output, struct bytes bytes) {
    output->is_full |= bytes.size > output->room - output->size;
    if (output->is_full || !bytes.size)
        return;
    memcpy(output->data + output->size, bytes.data, bytes.size);
    output->size += bytes.size;
}

static void put_byte(struct output *output, size_t value) {
    put(output, bytes_of(&(uint8_t){(uint8_t)value}, 1));
}

static size_t read_length(struct reader *input, size_t opcode, size_t mask) {
    if (opcode & mask)
        return opcode & mask;
    size_t length = mask;
    for (;;) {
        size_t more = reader_integer(input, 1);
        if (more || input->overrun)
            return length + more;
        length += UINT8_MAX;
    }
}

struct copy {
    size_t distance; /* 0 ends the stream. */
    size_t length;
    size_t literals; /* That follow. */
};

/* What the lowest opcodes mean depends on how many literals came before. */
static struct copy read_copy(struct reader *input, size_t opcode, size_t literals) {
    if (opcode >= NEAR_COPY)
        return (struct copy){reader_integer(input, 1) * 8 + (opcode >> 2 & 7) + 1,
                             (opcode >> 5) + 1, opcode & 3};
    if (opcode < FAR_COPY) {
        size_t distance = reader_integer(input, 1) * 4 + (opcode >> 2) + 1;
        return literals < SHORTEST_RUN ? (struct copy){distance, 2, opcode & 3}
                                       : (struct copy){distance + NEAR_REACH, 3, opcode & 3};
    }
    size_t length = read_length(input, opcode, opcode < MIDDLE_COPY ? FAR_MASK : MIDDLE_MASK) + 2;
    size_t operand = reader_integer(input, 2);
    if (opcode >= MIDDLE_COPY)
        return (struct copy){(operand >> 2) + 1, length, operand & 3};
    size_t beyond = (opcode & 8) << 11 | operand >> 2;
    return (struct copy){beyond ? MIDDLE_REACH + beyond : 0, length, operand & 3};
}

/* A copy may overlap its own output, and then repeats it. */
static void repeat(struct output *output, struct copy copy) {
    const uint8_t *source = output->data + output->size - copy.distance;
    for (size_t left = copy.length; left && !output->is_full;) {
        size_t part = MIN(left, (size_t)(output->data + output->size - source));
        put(output, bytes_of(source, part));
        left -= part;
    }
}

static sqfs_s32 decompress(sqfs_compressor_t *self, const sqfs_u8 *in, sqfs_u32 size, sqfs_u8 *out,
                           sqfs_u32 room) {
    (void)self;
    struct reader input = {.rest = bytes_of(in, size)};
    struct output output = {.room = room};
    output.data = out;
    size_t literals =
        size && in[0] > FIRST_RUN_BIAS ? reader_integer(&input, 1) - FIRST_RUN_BIAS : 0;
    while (!input.overrun && !output.is_full) {
        put(&output, reader_take(&input, literals));
        size_t opcode = reader_integer(&input, 1);
        if (opcode < FAR_COPY && !literals) {
            literals = read_length(&input, opcode, RUN_MASK) + 3;
            continue;
        }
        struct copy copy = read_copy(&input, opcode, literals);
        if (!copy.distance && !input.overrun && !input.rest.size && !output.is_full)
            return (sqfs_s32)output.size;
        if (!copy.distance || copy.distance > output.size)
            break;
        repeat(&output, copy);
        literals = copy.literals;
    }
    return SQFS_ERROR_COMPRESSOR;
}

static void put_length(struct output *output, size_t opcode, size_t mask, size_t length) {
    put_byte(output, length <= mask ? opcode | length : opcode);
    if (length <= mask)
        return;
    for (length -= mask; length > UINT8_MAX; length -= UINT8_MAX)
        put_byte(output, 0);
    put_byte(output, length);
}

/* Each kind of copy counts the literals after it in its last byte but one. */
static void put_literals(struct output *output, struct bytes literals) {
    if (!output->size && literals.size < SHORTEST_RUN)
        put_byte(output, FIRST_RUN_BIAS + literals.size);
    else if (literals.size >= SHORTEST_RUN)
        put_length(output, 0, RUN_MASK, literals.size - 3);
    else if (!output->is_full)
        output->data[output->size - 2] |= (uint8_t)literals.size;
    put(output, literals);
}

static void put_copy(struct output *output, size_t distance, size_t length) {
    size_t operand = distance > MIDDLE_REACH ? distance - MIDDLE_REACH : distance - 1;
    if (distance <= NEAR_REACH && length <= NEAR_LENGTH_LIMIT) {
        put_byte(output, (length - 1) << 5 | (operand & 7) << 2);
        put_byte(output, operand >> 3);
        return;
    }
    if (distance <= MIDDLE_REACH)
        put_length(output, MIDDLE_COPY, MIDDLE_MASK, length - 2);
    else
        put_length(output, FAR_COPY | (operand >> 11 & 8), FAR_MASK, length - 2);
    put_byte(output, operand << 2);
    put_byte(output, operand >> 6);
}

/* It takes the last place with the same four bytes. Gives 0 for a block that does not shrink. */
static sqfs_s32 compress(sqfs_compressor_t *self, const sqfs_u8 *in, sqfs_u32 size, sqfs_u8 *out,
                         sqfs_u32 room) {
    enum {
        HASH_BITS = 14
    };
    static const uint8_t end[] = {FAR_COPY | 1, 0, 0};
    (void)self;
    uint32_t places[1 << HASH_BITS] = {0};
    struct output output = {.room = MIN(room, size)};
    output.data = out;
    uint32_t done = 0;
    for (uint32_t at = 1; at + sizeof(uint32_t) <= size && !output.is_full;) {
        uint32_t *place = &places[load32(in + at) * 0x9E3779B1u >> (32 - HASH_BITS)];
        uint32_t distance = at - *place;
        uint32_t length = 0;
        *place = at;
        while (distance <= FAR_REACH && at + length < size &&
               in[at + length] == in[at + length - distance])
            length++;
        if (length < sizeof(uint32_t)) {
            at++;
            continue;
        }
        put_literals(&output, bytes_of(in + done, at - done));
        put_copy(&output, distance, length);
        done = at += length;
    }
    put_literals(&output, bytes_of(in + done, size - done));
    put(&output, bytes_of(end, sizeof end));
    return output.is_full || output.size == size ? 0 : (sqfs_s32)output.size;
}

/* They name the search that made the blocks, which a reader need not know. */
static int read_options(sqfs_compressor_t *self, sqfs_file_t *file) {
    (void)self;
    uint8_t options[OPTIONS_SIZE];
    return file->read_at(file, sizeof(sqfs_super_t), options, sizeof options);
}

static void get_configuration(const sqfs_compressor_t *self, sqfs_compressor_config_t *config) {
    (void)self;
    *config = (sqfs_compressor_config_t){.id = SQFS_COMP_LZO};
}

/* The two have no state, so all threads share them. */
static sqfs_object_t *share(const sqfs_object_t *self) {
    return (sqfs_object_t *)self;
}

static void keep(sqfs_object_t *self) {
    (void)self;
}

int squashfs_compressor_create(const sqfs_compressor_config_t *config, sqfs_compressor_t **made) {
    static sqfs_compressor_t both[] = {
        {{.destroy = keep, .copy = share}, .do_block = compress},
        {{.destroy = keep, .copy = share},
         get_configuration,
         .read_options = read_options,
         .do_block = decompress},
    };
    if (config->id != SQFS_COMP_LZO)
        return sqfs_compressor_create(config, made);
    *made = &both[(config->flags & SQFS_COMP_FLAG_UNCOMPRESS) != 0];
    return 0;
}
