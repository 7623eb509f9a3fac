/* Each child is born in a job of its own, which takes in all that it starts and ends them when its
 * last handle closes, however this process ends. */
#include "base/process.h"

#include "base/path.h"
#include "base/supervision.h"
#include "base/windows/command_line.h"
#include "base/windows/win32.h"

#include <psapi.h>

/* From Windows 10; older headers lack it. */
#define ATTRIBUTE_JOB_LIST ProcThreadAttributeValue(13, FALSE, TRUE, FALSE)
#define FIRST_FATAL_STATUS 0xC0000000
#define STATUS_OVER_COMMIT_LIMIT 0xC000012D

struct child {
    HANDLE job;
    HANDLE process;
    HANDLE output;
    HANDLE streams[2]; /* The child's ends: its input, and its output. */
    struct transcript transcript;
};

static void close_handle(HANDLE *handle) {
    if (*handle && *handle != INVALID_HANDLE_VALUE)
        CloseHandle(*handle);
    *handle = NULL;
}

static bool prepare(struct child *child) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        /* The second keeps a crash from waiting on a dialog. */
        .BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    };
    SECURITY_ATTRIBUTES inherited = {.nLength = sizeof inherited, .bInheritHandle = true};
    child->streams[0] =
        CreateFileW(L"NUL", GENERIC_READ, SHARE_ALL, &inherited, OPEN_EXISTING, 0, NULL);
    return child->streams[0] != INVALID_HANDLE_VALUE &&
           (child->job = CreateJobObjectW(NULL, NULL)) &&
           SetInformationJobObject(child->job, JobObjectExtendedLimitInformation, &limits,
                                   sizeof limits) &&
           CreatePipe(&child->output, &child->streams[1], NULL, TRANSCRIPT_LIMIT) &&
           SetHandleInformation(child->streams[1], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
}

/* A scanner may hold the program for a moment, and under Wine a start now and then just fails. */
static bool may_start_later(void) {
    DWORD number = GetLastError();
    return number == ERROR_SHARING_VIOLATION || number == ERROR_INTERNAL_ERROR;
}

static bool spawn(struct pool *pool, const struct process_request *request, struct child *child) {
    const wchar_t *program = win32_plain_path(pool, request->arguments[0]);
    const wchar_t *directory = program ? win32_plain_path(pool, request->directory) : NULL;
    wchar_t *line = directory ? command_line_of(pool, program, request->arguments + 1) : NULL;
    STARTUPINFOEXW start = {.StartupInfo = {
                                .cb = sizeof start,
                                .dwFlags = STARTF_USESTDHANDLES,
                                .hStdInput = child->streams[0],
                                .hStdOutput = child->streams[1],
                                .hStdError = child->streams[1],
                            }};
    if (!line)
        return false;
    struct error ignored;
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 2, 0, &size);
    start.lpAttributeList = pool_alloc(pool, size, 1, &ignored);
    if (!start.lpAttributeList ||
        !InitializeProcThreadAttributeList(start.lpAttributeList, 2, 0, &size))
        return false;
    /* A group of its own keeps Ctrl-C from it. Where we have no console, it must not open one. */
    DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_NEW_PROCESS_GROUP |
                  (GetConsoleCP() ? 0 : DETACHED_PROCESS);
    PROCESS_INFORMATION started = {0};
    /* Only these handles, or it would inherit the pipes that other threads are making. */
    bool spawned =
        UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                  child->streams, sizeof child->streams, NULL, NULL) &&
        UpdateProcThreadAttribute(start.lpAttributeList, 0, ATTRIBUTE_JOB_LIST, &child->job,
                                  sizeof child->job, NULL, NULL);
    for (unsigned attempt = 0;
         spawned && !CreateProcessW(program, line, NULL, NULL, true, flags, NULL, directory,
                                    &start.StartupInfo, &started);)
        spawned = may_start_later() && win32_wait_for_holder(&attempt);
    DWORD number = GetLastError();
    DeleteProcThreadAttributeList(start.lpAttributeList);
    close_handle(&started.hThread);
    child->process = started.hProcess;
    SetLastError(number);
    return spawned;
}

static bool start_child(const struct process_request *request, struct child *child,
                        struct error *error) {
    const char *program = request->arguments[0];
    struct file_info info = file_info(program);
    /* Windows would hand a batch file to cmd, which acts on text in its arguments. */
    if (info.kind != FILE_MISSING && !info.executable)
        return FAIL(error, FATBIN_ERROR_TOOLCHAIN, "cannot run %s: it is not an .exe file",
                    program);
    struct pool pool = {0};
    bool started = (prepare(child) && spawn(&pool, request, child)) ||
                   FAIL(error, FATBIN_ERROR_TOOLCHAIN, "cannot run %s: %s", program,
                        win32_cause(GetLastError()).text);
    close_handle(&child->streams[0]);
    close_handle(&child->streams[1]);
    pool_free(&pool);
    return started;
}

/* Of the whole job. What is committed counts even if it is not resident, since that runs out. */
static uint64_t memory_in_use(void *context) {
    const struct child *child = context;
    struct {
        DWORD assigned;
        DWORD count;
        ULONG_PTR ids[16];
    } list = {0};
    QueryInformationJobObject(child->job, JobObjectBasicProcessIdList, &list, sizeof list, NULL);
    uint64_t total = 0;
    for (DWORD i = 0; i < MIN(list.count, COUNT_OF(list.ids)); i++) {
        HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, false, (DWORD)list.ids[i]);
        PROCESS_MEMORY_COUNTERS memory;
        if (process && GetProcessMemoryInfo(process, &memory, sizeof memory))
            total += MAX(memory.WorkingSetSize, memory.PagefileUsage);
        close_handle(&process);
    }
    return total;
}

/* Returns whether there was any. */
static bool collect_output(struct child *child) {
    DWORD waiting = 0;
    DWORD got = 0;
    if (!PeekNamedPipe(child->output, NULL, 0, NULL, &waiting, NULL) || !waiting)
        return false;
    size_t room = transcript_make_room(&child->transcript);
    ReadFile(child->output, child->transcript.text + child->transcript.size,
             (DWORD)MIN(room, waiting), &got, NULL);
    child->transcript.size += got;
    return got != 0;
}

static bool has_ended(void *context) {
    struct child *child = context;
    return !collect_output(child) &&
           WaitForSingleObject(child->process, WATCH_INTERVAL_MS) != WAIT_TIMEOUT;
}

static void finish(struct child *child, enum process_end end, struct process_result *result) {
    TerminateJobObject(child->job, 1);
    /* Until then it holds its files. */
    WaitForSingleObject(child->process, INFINITE);
    while (collect_output(child))
        continue;
    DWORD code = 1;
    GetExitCodeProcess(child->process, &code);
    if (end == PROCESS_EXITED && code >= FIRST_FATAL_STATUS && code != UINT32_MAX)
        end = code == STATUS_NO_MEMORY || code == STATUS_OVER_COMMIT_LIMIT ? PROCESS_KILLED
                                                                           : PROCESS_CRASHED;
    *result = (struct process_result){
        .end = end,
        .code = (int)code,
        .output = transcript_bytes(&child->transcript),
    };
}

bool process_run(struct pool *pool, const struct process_request *request,
                 struct process_result *result, struct error *error) {
    struct child child = {0};
    bool started =
        transcript_start(&child.transcript, pool, error) && start_child(request, &child, error);
    if (started)
        finish(&child, supervise(request, has_ended, memory_in_use, &child), result);
    close_handle(&child.output);
    close_handle(&child.process);
    close_handle(&child.job);
    return started;
}
