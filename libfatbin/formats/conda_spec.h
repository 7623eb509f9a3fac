/* The match specifications in a conda record (CEP 29), and what a revision's code changes in them.
 */
#ifndef FORMATS_CONDA_SPEC_H
#define FORMATS_CONDA_SPEC_H

#include "fatbin/targets.h"
#include "formats/records/json.h"

/* The parts are views of the text. One that is not stated is empty. */
struct conda_spec {
    const char *text;
    struct bytes name;
    struct bytes version;
    struct bytes build;
};

/* Reads "NAME VERSION BUILD", "NAME=VERSION=BUILD" and "NAME[version=...,build=...]". */
struct conda_spec conda_spec_split(const char *text);
/* The text with one of its parts, or a piece of one, replaced. */
const char *conda_spec_replace(struct pool *pool, const struct conda_spec *spec, struct bytes part,
                               const char *value, struct error *error);

/* Gives what must stand in the place of the specification, which may be the same pointer. */
typedef const char *conda_spec_editor(void *context, const char *spec, struct error *error);
/* For each of the record's dependencies and constraints, the optional ones too. */
bool conda_record_edit_specs(json_t *record, conda_spec_editor *edit, void *context,
                             struct error *error);

/* Keeps the package from machines whose driver is older than this major version of CUDA. Records
 * under "v3" must have the form with brackets (CEP 48). */
bool conda_record_require_cuda(json_t *record, unsigned major, bool in_brackets,
                               struct error *error);
/* Lowers its least cuda-arch (CEP 46), as far as machine code for these GPUs leaves no gap. */
bool conda_record_admit_gpus(json_t *record, const arch_list *gpus, struct error *error);

#endif
