/* What a module's entries, taken together, show of how a program uses it. */
#ifndef FATBIN_NATURE_H
#define FATBIN_NATURE_H

#include "fatbin/symbol.h"

enum code_form {
    FORM_EXECUTABLE,
    FORM_RELOCATABLE, /* It is for a device linker. */
    FORM_UNCERTAIN,
};

/* The form that a cubin made from `ptx` must have. `is_loaded` says that the file's own code is
 * known to hand the module to CUDA. */
bool nature_form(struct bytes fatbin, const struct entry *ptx, bool is_loaded, enum code_form *form,
                 struct error *error);

/* Who is handed PTX that lies in a file as text. */
enum text_reader {
    READER_DRIVER,
    READER_LINKER,
    READER_OPTIX,
    READER_OFFLOAD, /* The runtime of GCC's OpenACC and OpenMP, which links it. */
};

bool nature_reader(const struct entry *ptx, enum text_reader *reader, struct error *error);

/* Whether it is certain to hold no code, and no data that a program could use. */
bool nature_is_empty(struct bytes fatbin, bool *is_empty, struct error *error);

/* Whether its first cubin has the kernels that NVIDIA's libraries keep for one kind of GPU. */
bool nature_is_nvidias(struct bytes fatbin, bool *is_nvidias, struct error *error);

/* Sorted by name. An entry that is neither readable PTX nor a readable cubin has none. */
bool symbols_of_entry(struct pool *pool, const struct entry *entry, symbol_list *symbols,
                      struct error *error);

#endif
