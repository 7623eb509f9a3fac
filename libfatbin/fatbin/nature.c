#include "fatbin/nature.h"

#include "base/path.h"
#include "base/text.h"
#include "fatbin/cubin.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "fatbin/symbol.h"

/* A cubin of nothing takes about a kilobyte, and each of C++'s tag objects adds its name. */
#define EMPTY_SIZE_LIMIT (64 * KIB)
/* A larger one is not worth unpacking, since its neighbours tell whose it is. */
#define LIBRARY_CUBIN_SIZE_LIMIT (4 * MIB)

static bool records_compile_only(const struct entry *ptx) {
    struct bytes rest = ptx->options;
    for (struct bytes word; text_take_word(&rest, WHITE_SPACE, &word);) {
        if (text_is(word, "--compile-only") || text_is(word, "-compile-only") ||
            text_is(word, "-c"))
            return true;
    }
    return false;
}

/* Sets `seen[FORM_EXECUTABLE]` and `seen[FORM_RELOCATABLE]` by the entries that are not PTX. */
static bool read_forms(struct pool *pool, struct bytes fatbin, bool *seen, struct error *error) {
    struct entry_cursor entries = entries_of(fatbin);
    for (struct entry entry; entry_take(&entries, &entry);) {
        struct bytes prefix;
        seen[FORM_RELOCATABLE] |= entry.kind == ENTRY_LTO_IR;
        if (entry.kind != ENTRY_CUBIN || !payload_is_readable(&entry))
            continue;
        if (!payload_read(pool, &entry, CUBIN_PREFIX_SIZE, &prefix, error))
            return false;
        seen[cubin_is_relocatable(prefix) ? FORM_RELOCATABLE : FORM_EXECUTABLE] = true;
    }
    return true;
}

/* The driver supplies these itself. Dynamic shared memory is declared as extern, but is not listed.
 */
static bool is_system_call(const char *name) {
    static const char *const names[] = {"vprintf", "malloc", "free", "__assertfail"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return bytes_start_with(bytes_of_text(name), bytes_of_text("__cuda_syscall"));
}

/* TensorFlow records --compile-only on code that it loads, and clang leaves the functions of a
 * whole program visible. So neither proves anything alone. */
static enum code_form form_by_symbols(const symbol_list *symbols, bool is_compile_only) {
    bool has_kernel = false;
    bool offers_function = false;
    FOR_EACH (symbol, symbols) {
        if (symbol->kind == SYMBOL_UNDEFINED && !is_system_call(symbol->name))
            return FORM_RELOCATABLE;
        has_kernel |= symbol->kind == SYMBOL_KERNEL;
        offers_function |= symbol->kind == SYMBOL_FUNCTION && symbol->is_visible;
    }
    if (offers_function && (is_compile_only || !has_kernel))
        return FORM_RELOCATABLE;
    return is_compile_only ? FORM_UNCERTAIN : FORM_EXECUTABLE;
}

bool nature_form(struct bytes fatbin, const struct entry *ptx, bool is_loaded, enum code_form *form,
                 struct error *error) {
    bool is_compile_only = records_compile_only(ptx);
    *form = FORM_EXECUTABLE;
    if (is_loaded && !is_compile_only)
        return true;
    struct pool pool = {0};
    bool seen[FORM_UNCERTAIN] = {false};
    symbol_list symbols = {0};
    bool is_read = read_forms(&pool, fatbin, seen, error);
    if (seen[FORM_RELOCATABLE])
        *form = seen[FORM_EXECUTABLE] ? FORM_UNCERTAIN : FORM_RELOCATABLE;
    else if (is_read && !seen[FORM_EXECUTABLE] && !is_loaded &&
             (is_read = symbols_of_entry(&pool, ptx, &symbols, error)))
        *form = form_by_symbols(&symbols, is_compile_only);
    pool_free(&pool);
    return is_read;
}

/* From OptiX 7 on a program's kind starts its name. Both that and the older OptiX call functions
 * that only their own compiler knows. */
static bool is_for_optix(struct bytes text, const symbol_list *symbols) {
    static const char *const kinds[] = {
        "__raygen__",       "__miss__",      "__closesthit__",      "__anyhit__",
        "__intersection__", "__exception__", "__direct_callable__", "__continuation_callable__"};
    FOR_EACH (symbol, symbols) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (text_starts_with(symbol->name, kinds[i]))
                return true;
        }
    }
    return text_contains(text, "), _optix_") || text_contains(text, "), _rt_") ||
           text_contains(text, "rti_internal_typeinfo");
}

bool nature_reader(const struct entry *ptx, enum text_reader *reader, struct error *error) {
    struct pool pool = {0};
    struct bytes text;
    symbol_list symbols = {0};
    bool is_read =
        ptx_read(&pool, ptx, &text, error) && ptx_list_symbols(&pool, text, &symbols, error);
    *reader = !is_read                       ? READER_DRIVER
              : is_for_optix(text, &symbols) ? READER_OPTIX
              : text_contains(bytes_of(text.data, MIN(text.size, KIB)), "// END PREAMBLE")
                  ? READER_OFFLOAD
              : form_by_symbols(&symbols, false) == FORM_RELOCATABLE ? READER_LINKER
                                                                     : READER_DRIVER;
    pool_free(&pool);
    return is_read;
}

/* Thrust's and libcu++'s headers leave such objects, which hold nothing, in every module. */
static bool is_tag_object(const struct symbol *symbol) {
    return symbol->kind == SYMBOL_VARIABLE && symbol->size == 1 &&
           strstr(symbol->name, "_INTERNAL_");
}

bool nature_is_empty(struct bytes fatbin, bool *is_empty, struct error *error) {
    struct entry_cursor entries = entries_of(fatbin);
    bool is_read = true;
    *is_empty = true;
    for (struct entry entry; *is_empty && entry_take(&entries, &entry);) {
        struct pool pool = {0};
        symbol_list symbols = {0};
        *is_empty = (entry.kind == ENTRY_CUBIN || entry.kind == ENTRY_PTX) &&
                    payload_is_readable(&entry) && entry.plain_size <= EMPTY_SIZE_LIMIT &&
                    (is_read = symbols_of_entry(&pool, &entry, &symbols, error));
        FOR_EACH (symbol, &symbols)
            *is_empty &= is_tag_object(symbol) || symbol->kind == SYMBOL_UNDEFINED;
        pool_free(&pool);
    }
    return is_read || error->status == FATBIN_ERROR_DAMAGED;
}

/* From cuBLAS 9 to 12, and cuDNN 7 and 8. They are written by hand, so most are not mangled. */
static bool is_nvidias_kernel(const struct symbol *symbol) {
    static const char *const globs[] = {
        "maxwell_*gemm*",   "volta_*gemm*",     "turing_*gemm*",
        "ampere_*gemm*",    "*_[sh]*cudnn_*x*", "sm[0-9]*_xmma_*",
        "?gemm_*sm3[05]_*", "?gemm_sm_heavy_*", "nvjet_*",
    };
    for (size_t i = 0; symbol->kind == SYMBOL_KERNEL && i < COUNT_OF(globs); i++) {
        if (name_matches(symbol->name, globs[i]))
            return true;
    }
    return false;
}

bool nature_is_nvidias(struct bytes fatbin, bool *is_nvidias, struct error *error) {
    struct entry_cursor entries = entries_of(fatbin);
    struct entry entry;
    struct pool pool = {0};
    symbol_list symbols = {0};
    bool is_read = !entry_take(&entries, &entry) || entry.plain_size > LIBRARY_CUBIN_SIZE_LIMIT ||
                   symbols_of_entry(&pool, &entry, &symbols, error);
    *is_nvidias = false;
    FOR_EACH (symbol, &symbols)
        *is_nvidias |= is_nvidias_kernel(symbol);
    pool_free(&pool);
    return is_read || error->status == FATBIN_ERROR_DAMAGED;
}

bool symbols_of_entry(struct pool *pool, const struct entry *entry, symbol_list *symbols,
                      struct error *error) {
    if (!payload_is_readable(entry))
        return true;
    struct pool scratch = {0};
    struct bytes plain;
    bool listed = true;
    if (entry->kind == ENTRY_PTX)
        listed = ptx_read(&scratch, entry, &plain, error) &&
                 ptx_list_symbols(pool, plain, symbols, error);
    else if (entry->kind == ENTRY_CUBIN)
        listed = payload_read(&scratch, entry, UINT64_MAX, &plain, error) &&
                 cubin_list_symbols(pool, plain, symbols, error);
    pool_free(&scratch);
    symbols_sort(symbols);
    return listed;
}
