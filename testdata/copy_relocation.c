/* As a fixed-address executable, this gets its own copy of the library's exported container, as
 * long as the symbol's size says. */
#include "spy.h"

extern const char wrapped_blob[];

int main(void) {
    void *module;
    return cuModuleLoadData(&module, wrapped_blob);
}
