/* The Linux library is linked against this in place of libdl, and it is never run. From glibc 2.34
 * on these functions lie in libc, so a linker would record that libc has them, and the loader of an
 * old system would look only there. Every later loader finds them wherever they are. */
#define DEFINE(name)                                                                               \
    void name(void);                                                                               \
    void name(void) {                                                                              \
    }

DEFINE(dladdr)
DEFINE(dlclose)
DEFINE(dlerror)
DEFINE(dlopen)
DEFINE(dlsym)
