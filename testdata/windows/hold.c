/* Keeps a DLL loaded, or a file open as no other program may read it, until its input ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv) {
    if (argc != 3 || (strcmp(argv[1], "load") == 0
                          ? !LoadLibraryA(argv[2])
                          : CreateFileA(argv[2], GENERIC_READ, 0, NULL, OPEN_EXISTING, 0, NULL) ==
                                INVALID_HANDLE_VALUE))
        return EXIT_FAILURE;
    puts("held");
    fflush(stdout);
    getchar();
    return EXIT_SUCCESS;
}
