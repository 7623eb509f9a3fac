/* Reading the packs of a key. A pack never changes: a new one takes its place. */
#ifndef SIDECAR_PACKS_H
#define SIDECAR_PACKS_H

#include "fatbin/release.h"
#include "sidecar/sidecar.h"

struct pack {
    const char *path;
    uint64_t hash;
    unsigned driver; /* That it needs. It is 0 for an entry of version 1, where each cubin tells. */
    struct blob *content;
    size_t module_count;
    const struct sidecar_module *modules;
    const struct sidecar_cubin *cubins;
};

struct packs {
    struct pool pool;
    VECTOR(struct pack) sound;
    string_list damaged;
};

/* With a count of 0, any number of modules will do. Close them even after a failure. */
bool packs_open(const struct sidecar *sidecar, struct sidecar_hash key, size_t module_count,
                struct packs *packs, struct error *error);
void packs_close(struct packs *packs);

const char *packs_directory(struct pool *pool, const struct sidecar *sidecar,
                            struct sidecar_hash key, struct error *error);
/* Adds the directory of each key that the store has. */
bool packs_list_directories(const struct sidecar *sidecar, struct pool *pool, string_list *paths,
                            struct error *error);
/* Whether its index and all its fatbins can be read. Sets `content`, `module_count` and the rest.
 */
bool pack_read(struct pack *pack, struct blob *content, struct sidecar_hash key);
/* Of the content of a pack or an entry. False for any other. */
bool pack_list_cubins(struct bytes content, const struct sidecar_cubin **cubins, size_t *count);

static inline struct bytes pack_fatbin(const struct pack *pack, size_t place) {
    return bytes_of(pack->content->bytes.data + pack->modules[place].offset,
                    pack->modules[place].size);
}

static inline struct arch cubin_arch(struct sidecar_cubin cubin) {
    return (struct arch){cubin.gpu, (char)cubin.suffix};
}

static inline struct ptxas_version cubin_ptxas(struct sidecar_cubin cubin) {
    return (struct ptxas_version){cubin.ptxas_major, cubin.ptxas_minor, cubin.ptxas_patch};
}

static inline struct sidecar_cubin cubin_note(struct arch arch, struct ptxas_version ptxas) {
    return (struct sidecar_cubin){(uint16_t)arch.number, (uint8_t)arch.suffix, (uint8_t)ptxas.major,
                                  (uint16_t)ptxas.minor, (uint16_t)ptxas.patch};
}

static inline bool cubins_are_equal(struct sidecar_cubin a, struct sidecar_cubin b) {
    return sidecar_cubin_arch(a) == sidecar_cubin_arch(b) &&
           sidecar_cubin_release(a) == sidecar_cubin_release(b);
}

#endif
