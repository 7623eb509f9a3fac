/* Stands in for ptxas.exe. It notes each compilation in %STATE%\runs, does what BEHAVIOUR says, and
 * hands its command line to %REAL_PTXAS%. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static int run(const wchar_t *program, wchar_t *line, HANDLE output) {
    STARTUPINFOW start = {
        .cb = sizeof start,
        .dwFlags = STARTF_USESTDHANDLES,
        .hStdOutput = output,
        .hStdError = output,
    };
    PROCESS_INFORMATION child;
    DWORD status = EXIT_FAILURE;
    if (CreateProcessW(program, line, NULL, NULL, TRUE, DETACHED_PROCESS, NULL, NULL, &start,
                       &child) &&
        WaitForSingleObject(child.hProcess, INFINITE) == WAIT_OBJECT_0)
        GetExitCodeProcess(child.hProcess, &status);
    return (int)status;
}

static void note(const char *name) {
    char path[MAX_PATH];
    snprintf(path, sizeof path, "%s/%s", getenv("STATE"), name);
    FILE *file = fopen(path, "a");
    if (file) {
        fputs("run\n", file);
        fclose(file);
    }
}

/* In a child of its own, which only a job object ties to fatpatch. */
static void hang(void) {
    static wchar_t own[MAX_PATH];
    static wchar_t line[MAX_PATH + 16];
    GetModuleFileNameW(NULL, own, MAX_PATH);
    _snwprintf(line, MAX_PATH + 15, L"\"%ls\" --hang", own);
    run(own, line, NULL);
}

/* Remembered, since ptxas writes its help byte by byte, and Wine's pipes take seconds over that. */
static int answer(const char *question) {
    static char text[1 << 16];
    char path[MAX_PATH];
    snprintf(path, sizeof path, "%s/answer%s", getenv("STATE"), question);
    SECURITY_ATTRIBUTES inherited = {.nLength = sizeof inherited, .bInheritHandle = TRUE};
    HANDLE file = CreateFileA(path, GENERIC_READ | GENERIC_WRITE,
                              FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited, OPEN_ALWAYS, 0, NULL);
    if (GetFileSize(file, NULL) == 0)
        run(_wgetenv(L"REAL_PTXAS"), GetCommandLineW(), file);
    DWORD size = 0;
    return !ReadFile(file, text, sizeof text, &size, &(OVERLAPPED){0}) ||
           !WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, size, &size, NULL);
}

int main(int argc, char **argv) {
    const size_t hoard = 300 << 20;
    const char *behaviour = getenv("BEHAVIOUR");
    if (argc > 1 && strcmp(argv[1], "--hang") == 0) {
        char *memory = VirtualAlloc(NULL, hoard, MEM_COMMIT, PAGE_READWRITE);
        if (memory && behaviour && strcmp(behaviour, "hoard") == 0)
            memset(memory, 1, hoard);
        note("hanging");
        Sleep(INFINITE);
    }
    if (argc > 1 && strcmp(argv[1], "-arch") != 0)
        return answer(argv[1]);
    note("runs");
    if (behaviour && strcmp(behaviour, "crash") == 0)
        TerminateProcess(GetCurrentProcess(), EXCEPTION_ACCESS_VIOLATION);
    else if (behaviour)
        hang();
    return run(_wgetenv(L"REAL_PTXAS"), GetCommandLineW(), GetStdHandle(STD_OUTPUT_HANDLE));
}
