#include "fatbin/rename.h"

#include "base/text.h"
#include "fatbin/cubin.h"
#include "fatbin/sections.h"

enum {
    TYPE_STRINGS = 3,
    TYPE_MERCURY_SYMBOL_TABLE = 0x70000085,
    FLAG_ALLOCATED = 0x2,
    TABLE_ALIGNMENT = 8,
    LARGEST_ALIGNMENT = 1 << 16,

    /* A call graph is pairs of words, in four parts that each start with 0 and -1 to -4. */
    PAIR_SIZE = 8,
    PART_ADDRESS_TAKEN = -2,
    PART_INDIRECT_CALLS = -3,
};

struct edit {
    uint64_t offset; /* Of the token, in the old file. */
    size_t size;
    struct bytes token;
    uint64_t growth; /* By this edit and all before it, modulo 2^64. */
};

struct renaming {
    struct pool *pool;
    struct error error;
    struct sections old;
    VECTOR(struct edit) edits;
    size_t shortest_token;
    bool is_mercury;
    struct span *places; /* Of each section's content in the new file. */
    struct buffer file;
};

static uint32_t type_of(const struct sections *sections, uint64_t index) {
    return load32(section_header(sections, index) + SECTION_TYPE);
}

static bool name_ends_with(const struct sections *sections, uint64_t index, const char *ending) {
    const char *name = section_name(sections, index);
    return name && text_ends_with(name, ending);
}

/* The string tables, and with line information the PTX's text, which is referred to by lines. */
static bool list_texts(struct renaming *renaming, span_list *texts) {
    const struct sections *old = &renaming->old;
    for (uint64_t i = 1; i < old->count; i++) {
        struct span place = section_place(old, i);
        if (!range_fits(old->file.size, place.start, place.size))
            return false;
        if (type_of(old, i) != TYPE_STRINGS && !name_ends_with(old, i, ".nv_debug_ptx_txt"))
            continue;
        if (!VECTOR_PUSH(renaming->pool, &renaming->error, texts, place))
            return false;
    }
    VECTOR_SORT(texts, compare_spans);
    return true;
}

static bool list_edits(struct renaming *renaming, const struct tokens *from,
                       const struct tokens *to) {
    span_list texts = {0};
    if (!list_texts(renaming, &texts))
        return false;
    struct token_cursor cursor = token_cursor_start(renaming->old.file);
    uint64_t growth = 0;
    for (struct bytes token; token_cursor_next(&cursor, &token);) {
        uint64_t offset = cursor.position - token.size;
        size_t index = tokens_find(from, token);
        const struct span *text = span_at(&texts, offset);
        if (index == from->count || !text || cursor.position > text->start + text->size)
            return false;
        growth += to->items[index].size - token.size;
        struct edit edit = {offset, token.size, to->items[index], growth};
        if (!VECTOR_PUSH(renaming->pool, &renaming->error, &renaming->edits, edit))
            return false;
    }
    return true;
}

static size_t edits_before(const struct renaming *renaming, uint64_t offset) {
    return offset ? VECTOR_COUNT_UP_TO(&renaming->edits, offset, offset - 1) : 0;
}

static uint64_t growth_before(const struct renaming *renaming, uint64_t offset) {
    size_t count = edits_before(renaming, offset);
    return count ? renaming->edits.items[count - 1].growth : 0;
}

/* Appends that part of the old file, with the new tokens. */
static void append_edited(struct renaming *renaming, struct span part) {
    const uint8_t *old = renaming->old.file.data;
    uint64_t end = part.start + part.size;
    uint64_t copied = part.start;
    for (size_t i = edits_before(renaming, part.start); i < edits_before(renaming, end); i++) {
        const struct edit *edit = &renaming->edits.items[i];
        if (edit->offset + edit->size > end)
            break;
        buffer_append(&renaming->file, bytes_of(old + copied, edit->offset - copied));
        buffer_append(&renaming->file, edit->token);
        copied = edit->offset + edit->size;
    }
    buffer_append(&renaming->file, bytes_of(old + copied, end - copied));
}

/* ---- Tokens of other lengths move all that follows them ---- */

/* Before CUDA 13, ptxas leaves zeros for names that it drops. Their length may be a token's. */
static bool may_hide_token(const struct renaming *renaming, struct bytes strings) {
    size_t zeros = 0;
    for (size_t i = 0; i < strings.size && zeros < renaming->shortest_token; i++)
        zeros = strings.data[i] ? 0 : zeros + 1;
    return zeros == renaming->shortest_token;
}

/* A section for Mercury may have the very bytes of an earlier one. */
static bool place_alias(struct renaming *renaming, uint64_t index) {
    struct span place = section_place(&renaming->old, index);
    for (uint64_t i = 1; i < index; i++) {
        struct span earlier = section_place(&renaming->old, i);
        if (earlier.start == place.start && earlier.size == place.size) {
            renaming->places[index] = renaming->places[i];
            return true;
        }
    }
    return false;
}

/* ptxas lays each section out after the last, but leaves a gap before the symbols' names. */
static bool place_section(struct renaming *renaming, uint64_t index, uint64_t *old_end) {
    const struct sections *old = &renaming->old;
    struct span place = section_place(old, index);
    uint64_t alignment = MAX(load64(section_header(old, index) + SECTION_ALIGNMENT), 1);
    if (place.start < *old_end)
        return place_alias(renaming, index);
    if (type_of(old, index) == TYPE_STRINGS) {
        struct bytes strings =
            bytes_of(old->file.data + *old_end, place.start + place.size - *old_end);
        /* With Mercury, a ptxas that leaves this gap leaves another whose size cannot be told. */
        if (may_hide_token(renaming, strings) || (renaming->is_mercury && place.start > *old_end))
            return false;
        append_edited(renaming, (struct span){*old_end, place.start - *old_end});
    } else if (alignment > LARGEST_ALIGNMENT || place.start != align_up(*old_end, alignment)) {
        return false;
    }
    buffer_pad(&renaming->file, MIN(alignment, LARGEST_ALIGNMENT));
    uint64_t start = renaming->file.content.count;
    append_edited(renaming, place);
    renaming->places[index] = (struct span){start, renaming->file.content.count - start};
    *old_end = place.start + place.size;
    return true;
}

/* The field holds an offset in that string table. */
static bool move_string(const struct renaming *renaming, struct bytes strings, uint8_t *field) {
    uint64_t start = (uint64_t)(strings.data - renaming->old.file.data);
    uint64_t offset = load32(field);
    if (offset >= strings.size)
        return false;
    store32(field,
            offset + growth_before(renaming, start + offset) - growth_before(renaming, start));
    return true;
}

static bool move_symbol_names(const struct renaming *renaming, uint64_t index) {
    const struct sections *old = &renaming->old;
    struct span place = renaming->places[index];
    struct bytes strings;
    if (!section_content(old, load32(section_header(old, index) + SECTION_LINK), &strings))
        return false;
    for (uint64_t at = 0; at + SYMBOL_SIZE <= place.size; at += SYMBOL_SIZE) {
        if (!move_string(renaming, strings, renaming->file.content.items + place.start + at))
            return false;
    }
    return true;
}

/* The type of a function that may be called through a pointer is a string such as "#ii". */
static bool move_prototypes(const struct renaming *renaming, uint64_t index, bool is_call_graph) {
    const struct sections *old = &renaming->old;
    struct span place = renaming->places[index];
    uint64_t symbols = load32(section_header(old, index) + SECTION_LINK);
    struct bytes strings;
    if (symbols >= old->count ||
        !section_content(old, load32(section_header(old, symbols) + SECTION_LINK), &strings))
        return false;
    bool has_prototypes = !is_call_graph;
    for (uint64_t at = 0; at + PAIR_SIZE <= place.size; at += PAIR_SIZE) {
        uint8_t *pair = renaming->file.content.items + place.start + at;
        int32_t second = (int32_t)load32(pair + 4);
        if (is_call_graph && second < 0) {
            has_prototypes = second == PART_ADDRESS_TAKEN || second == PART_INDIRECT_CALLS;
        } else if (has_prototypes) {
            struct bytes prototype = bytes_from(strings, (uint32_t)second);
            if (!text_take(&prototype, "#") || !move_string(renaming, strings, pair + 4))
                return false;
        }
    }
    return true;
}

static bool update_section(const struct renaming *renaming, uint64_t index, uint8_t *header) {
    const struct sections *old = &renaming->old;
    struct span place = renaming->places[index];
    uint32_t type = type_of(old, index);
    store64(header + SECTION_OFFSET, place.start);
    if (place.size)
        store64(header + SECTION_SIZE, place.size);
    if (!move_string(renaming, old->names, header + SECTION_NAME))
        return false;
    if (type == TYPE_SYMBOL_TABLE || type == TYPE_MERCURY_SYMBOL_TABLE)
        return move_symbol_names(renaming, index);
    bool is_call_graph = name_ends_with(old, index, ".nv.callgraph");
    if (is_call_graph || name_ends_with(old, index, ".nv.prototype"))
        return move_prototypes(renaming, index, is_call_graph);
    return true;
}

/* It runs from one allocated section to another, and the padding between those may change. */
static bool update_segment(const struct renaming *renaming, uint8_t *header) {
    const struct sections *old = &renaming->old;
    uint64_t start = load64(header + SEGMENT_OFFSET);
    uint64_t size = load64(header + SEGMENT_FILE_SIZE);
    const struct span *first = NULL;
    uint64_t new_size = size;
    for (uint64_t i = 1; i < old->count; i++) {
        struct span place = section_place(old, i);
        const struct span *moved = &renaming->places[i];
        if (!(load64(section_header(old, i) + SECTION_FLAGS) & FLAG_ALLOCATED))
            continue;
        if (!first && place.start == start)
            first = moved;
        if (first && place.size && place.start + place.size == start + size)
            new_size = moved->start + moved->size - first->start;
    }
    if (!first)
        return false;
    store64(header + SEGMENT_OFFSET, first->start);
    store64(header + SEGMENT_FILE_SIZE, new_size);
    store64(header + SEGMENT_MEMORY_SIZE, load64(header + SEGMENT_MEMORY_SIZE) + new_size - size);
    return true;
}

/* Only some releases align the tables, and a file whose sections end aligned does not tell. */
static bool pad_for_tables(struct renaming *renaming, uint64_t old_end, uint64_t old_start) {
    if (old_start == old_end)
        return old_end % TABLE_ALIGNMENT || renaming->file.content.count % TABLE_ALIGNMENT == 0;
    buffer_pad(&renaming->file, TABLE_ALIGNMENT);
    return old_start == align_up(old_end, TABLE_ALIGNMENT);
}

/* The table of sections and then that of segments end the file. */
static bool append_tables(struct renaming *renaming, uint64_t old_end) {
    const struct sections *old = &renaming->old;
    uint64_t old_start = load64(old->file.data + HEADER_SECTIONS);
    uint64_t old_segments = load64(old->file.data + HEADER_SEGMENTS);
    uint64_t segment_count = load16(old->file.data + HEADER_SEGMENT_COUNT);
    struct bytes tables = bytes_from(old->file, old_start);
    if (!pad_for_tables(renaming, old_end, old_start) ||
        tables.size != old->table.size + segment_count * SEGMENT_HEADER_SIZE ||
        (old_segments && old_segments != old_start + old->table.size))
        return false;
    uint64_t start = renaming->file.content.count;
    uint64_t segments = start + old->table.size;
    buffer_append(&renaming->file, tables);
    if (renaming->file.failed)
        return false;

    uint8_t *file = renaming->file.content.items;
    store64(file + HEADER_SECTIONS, start);
    store64(file + HEADER_SEGMENTS, old_segments ? segments : 0);
    for (uint64_t i = 1; i < old->count; i++) {
        if (!update_section(renaming, i, file + start + i * SECTION_HEADER_SIZE))
            return false;
    }
    for (uint64_t i = 0; i < segment_count; i++) {
        uint8_t *header = file + segments + i * SEGMENT_HEADER_SIZE;
        if (load64(header + SEGMENT_OFFSET) == old_segments)
            store64(header + SEGMENT_OFFSET, segments);
        else if (!update_segment(renaming, header))
            return false;
    }
    return true;
}

static bool lay_out(struct renaming *renaming) {
    uint64_t old_end = HEADER_SIZE;
    renaming->places = POOL_NEW(renaming->pool, struct span, renaming->old.count, &renaming->error);
    if (!renaming->places)
        return false;
    append_edited(renaming, (struct span){0, HEADER_SIZE});
    for (uint64_t i = 1; i < renaming->old.count; i++) {
        if (!place_section(renaming, i, &old_end))
            return false;
    }
    return append_tables(renaming, old_end);
}

bool cubin_rename(struct pool *pool, struct bytes cubin, const struct tokens *from,
                  const struct tokens *to, struct bytes *renamed) {
    struct renaming renaming = {.pool = pool, .shortest_token = SIZE_MAX};
    renaming.file = (struct buffer){.pool = pool, .error = &renaming.error};
    struct cubin facts;
    if (from->count != to->count || !cubin_parse(cubin, &facts, &renaming.error) ||
        !open_sections(cubin, &renaming.old) || !list_edits(&renaming, from, to))
        return false;
    renaming.is_mercury = facts.mercury;
    bool keeps_lengths = true;
    for (size_t i = 0; i < from->count; i++) {
        keeps_lengths &= from->items[i].size == to->items[i].size;
        renaming.shortest_token = MIN(renaming.shortest_token, from->items[i].size);
    }
    if (keeps_lengths)
        append_edited(&renaming, (struct span){0, cubin.size});
    else if (!lay_out(&renaming))
        return false;
    *renamed = buffer_bytes(&renaming.file);
    return !renaming.file.failed;
}
