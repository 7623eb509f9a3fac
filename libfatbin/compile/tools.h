/* What is known of one ptxas, and of its linker. */
#ifndef COMPILE_TOOLS_H
#define COMPILE_TOOLS_H

#include "base/digest.h"
#include "base/file.h"
#include "fatbin/release.h"
#include "fatbin/targets.h"

/* nvlink, or a program of ours that takes the same arguments and loads libnvJitLink. */
struct linker {
    const char *program; /* NULL if there is none. */
    const char *library; /* NULL for nvlink. */
    struct digest identity;
};

struct ptxas {
    const char *path;
    struct ptxas_version version;
    const char *version_text;
    unsigned newest_ptx; /* As PTX_VERSION. */
    arch_list targets;
    bool can_split;
    struct file_info file; /* Before it was asked anything. */
    struct digest identity;
    bool has_identity;
    bool is_noted; /* The cache knew all this. */
    bool chosen;
    const char
        *fault; /* Set if it is to compile for a target that it is known to miscompile for. */
    struct linker linker; /* Once linkers_find has run. */
};

#endif
