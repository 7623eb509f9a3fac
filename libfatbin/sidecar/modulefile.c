#include "sidecar/modulefile.h"

#include "base/path.h"
#include "base/text.h"
#include "sidecar/preload.h"

/* No line has a character that Tcl or Lua would act on. */
#define HELP(start, end)                                                                           \
    start "CUDA programs start without compiling their GPU code, which this site has" end start    \
          "compiled ahead with fatpatch. The module preloads a small library that hands" end start \
          "that code to the driver. Other programs run as before." end start                       \
          "FATPATCH_SIDECAR_SUMMARY=1 has each process say at its end what was served." end start  \
          "FATPATCH_SIDECAR_OFF=1 turns it off for one command." end

static const struct {
    const char *ending;
    const char *start; /* The store's path lies between these two, in double quotes. */
    const char *end;
    bool is_lua;
} kinds[] = {
    {"",
     "#%Module1.0\nproc ModulesHelp {} {\n" HELP("    puts stderr \"",
                                                 "\"\n") "}\n"
                                                         "module-whatis \"" MODULEFILE_PURPOSE
                                                         "\"\nprepend-path LD_PRELOAD \"",
     PRELOAD_PATH("\\$PLATFORM") "\"\n", false},
    {".lua",
     "help([[\n" HELP("", "\n") "]])\n"
                                "whatis(\"" MODULEFILE_PURPOSE
                                "\")\nprepend_path(\"LD_PRELOAD\", \"",
     PRELOAD_PATH("$PLATFORM") "\")\n", true},
};

bool modulefile_list(struct pool *pool, const struct sidecar *sidecar, activation_list *files,
                     struct error *error) {
    bool listed = true;
    for (size_t i = 0; listed && !strpbrk(sidecar->path, ":$" WHITE_SPACE) && i < COUNT_OF(kinds);
         i++) {
        struct buffer text = {.pool = pool, .error = error};
        buffer_format(&text, "%s", kinds[i].start);
        for (const char *at = sidecar->path; *at; at++)
            buffer_format(&text, "%s%c",
                          is_one_of(*at, kinds[i].is_lua ? "\\\"" : "\\\"[]{}") ? "\\" : "", *at);
        buffer_format(&text, "%s", kinds[i].end);
        const char *path =
            pool_format(pool, error, "%s/" MODULEFILE_DIRECTORY "/" MODULEFILE_NAME "%s",
                        sidecar->path, kinds[i].ending);
        listed = !text.failed && path &&
                 VECTOR_PUSH(pool, error, files,
                             (struct activation_file){path, buffer_bytes(&text), false});
    }
    return listed;
}
