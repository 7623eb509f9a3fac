/* Runs a target on each file that is named, without libFuzzer. */
#include "base/file.h"
#include "fuzz.h"

#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        struct pool pool = {0};
        struct error error;
        struct mapping file;
        REQUIRE(file_map(argv[i], &file, &error), &error);
        /* A copy of the exact size, so that a sanitizer sees a read past its end. */
        uint8_t *data = pool_alloc(&pool, file.bytes.size, 1, &error);
        REQUIRE(data, &error);
        memcpy(data, file.bytes.data, file.bytes.size);
        fprintf(stderr, "%s\n", argv[i]);
        LLVMFuzzerTestOneInput(data, file.bytes.size);
        file_unmap(&file);
        pool_free(&pool);
    }
    printf("%d replayed\n", argc - 1);
    return 0;
}
