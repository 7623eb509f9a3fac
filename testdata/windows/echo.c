/* Prints its arguments in UTF-8, each followed by a NUL. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

int wmain(int argc, wchar_t **argv) {
    _setmode(_fileno(stdout), _O_BINARY);
    for (int i = 1; i < argc; i++) {
        char text[4096];
        int size = WideCharToMultiByte(CP_UTF8, 0, argv[i], -1, text, sizeof text, NULL, NULL);
        fwrite(text, 1, (size_t)size, stdout);
    }
    return 0;
}
