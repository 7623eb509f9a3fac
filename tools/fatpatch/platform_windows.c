#include "platform.h"

#include "cli.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <psapi.h>

/* The C library's own parser, which gives wmain its arguments. No header declares it. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wgetmainargs(int *count, wchar_t ***arguments, wchar_t ***variables, int expand, int *mode);

enum {
    STREAM_BUFFER_SIZE = 64 * 1024,
    COLOUR_BITS = FOREGROUND_RED | FOREGROUND_GREEN | FOREGROUND_BLUE | FOREGROUND_INTENSITY,
};

static atomic_bool interrupted;
static UINT former_code_page;

static BOOL WINAPI note_interruption(DWORD event) {
    interrupted = true;
    /* The process ends when this returns, so leave it what time Windows grants to clean up. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return true;
}

/* The console outlives us. */
static void restore_console(void) {
    fflush(NULL);
    if (former_code_page)
        SetConsoleOutputCP(former_code_page);
}

static char *narrow(const wchar_t *wide) {
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = malloc((size_t)size);
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    return text;
}

/* Raised when the drive of a mapped file fails or goes away. Nothing is published by then. */
static LONG WINAPI report_lost_input(EXCEPTION_POINTERS *fault) {
    static atomic_flag is_reported = ATOMIC_FLAG_INIT;
    static wchar_t wide[4096];
    const EXCEPTION_RECORD *record = fault->ExceptionRecord;
    if (record->ExceptionCode != EXCEPTION_IN_PAGE_ERROR)
        return EXCEPTION_CONTINUE_SEARCH;
    if (atomic_flag_test_and_set(&is_reported))
        Sleep(INFINITE);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *address = (void *)record->ExceptionInformation[1];
    const char *name = GetMappedFileNameW(GetCurrentProcess(), address, wide, COUNT_OF(wide))
                           ? narrow(wide)
                           : NULL;
    console_error("%s: it became unreadable during the run; nothing more was written. Run again",
                  name ? name : "an input");
    restore_console();
    _exit(EXIT_ERROR);
}

/* main's own are in a code page, which lacks most letters. These last until the process ends. */
static char **read_arguments(void) {
    static char **arguments;
    int count = 0;
    int mode = 0;
    wchar_t **wide;
    wchar_t **variables;
    if (__wgetmainargs(&count, &wide, &variables, false, &mode) != 0)
        return NULL;
    arguments = calloc((size_t)count + 1, sizeof *arguments);
    for (int i = 0; arguments && i < count; i++) {
        if (!(arguments[i] = narrow(wide[i])))
            return NULL;
    }
    return arguments;
}

char **platform_start(char **argv) {
    (void)argv;
    FILE *streams[] = {stdout, stderr};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        _setmode(_fileno(streams[i]), _O_BINARY);
        /* Unbuffered, a console would be handed half a character. */
        setvbuf(streams[i], NULL, _IOFBF, STREAM_BUFFER_SIZE);
        if (platform_columns(streams[i]) && !former_code_page)
            former_code_page = GetConsoleOutputCP();
    }
    if (former_code_page)
        SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
    /* No dialog for an empty drive, or for a child that lacks a DLL. */
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX);
    SetConsoleCtrlHandler(note_interruption, true);
    AddVectoredExceptionHandler(false, report_lost_input);
    return read_arguments();
}

bool platform_interrupted(void) {
    return interrupted;
}

static HANDLE handle_of(FILE *stream) {
    return GetStdHandle(stream == stdout ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

int platform_columns(FILE *stream) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(handle_of(stream), &screen)
               ? screen.srWindow.Right - screen.srWindow.Left + 1
               : 0;
}

/* Not by escape sequences, which older consoles would print. */
void platform_print_coloured(FILE *stream, enum colour colour, const char *text) {
    CONSOLE_SCREEN_BUFFER_INFO screen = {.wAttributes = COLOUR_BITS};
    GetConsoleScreenBufferInfo(handle_of(stream), &screen);
    int bits = FOREGROUND_INTENSITY | (colour != COLOUR_GREEN ? FOREGROUND_RED : 0) |
               (colour != COLOUR_RED ? FOREGROUND_GREEN : 0);
    fflush(NULL);
    SetConsoleTextAttribute(handle_of(stream), (WORD)((screen.wAttributes & ~COLOUR_BITS) | bits));
    fputs(text, stream);
    fflush(stream);
    SetConsoleTextAttribute(handle_of(stream), screen.wAttributes);
}

void platform_redraw(FILE *stream, const char *text, int length) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    DWORD count;
    fprintf(stream, "\r%.*s", length, text);
    fflush(stream);
    if (GetConsoleScreenBufferInfo(handle_of(stream), &screen))
        FillConsoleOutputCharacterW(handle_of(stream), ' ',
                                    (DWORD)(screen.dwSize.X - screen.dwCursorPosition.X),
                                    screen.dwCursorPosition, &count);
}

void platform_read_bytes_as_they_are(void) {
    _setmode(_fileno(stdin), _O_BINARY);
}

/* The C library takes NUL for a terminal too. */
bool platform_can_ask(void) {
    DWORD mode;
    return GetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), &mode) &&
           GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &mode);
}

bool platform_read_line(char *line, int size) {
    return fgets(line, size, stdin) && !interrupted;
}

double platform_seconds(void) {
    return (double)GetTickCount64() / 1000;
}
