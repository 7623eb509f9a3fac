/* A wrapped container as nvcc lays it out, for targets that nvcc cannot build for here, and for
 * layouts that it does not make. BLOB names a fatbin. */
#ifdef _WIN32
    .section .nv_fatbin, "dr"
#else
    .section .note.GNU-stack, "", @progbits
    .section .nv_fatbin, "a"
#endif
    .balign 8
    .globl wrapped_blob
#if defined(EXPORT_BLOB)
    .type wrapped_blob, @object
    .size wrapped_blob, wrapped_end - wrapped_blob
#elif !defined(_WIN32)
    .hidden wrapped_blob
#endif
wrapped_blob:
    .incbin BLOB
wrapped_end:

#ifdef _WIN32
    .section .nvFatBinSegment, "dw"
#else
    .section .nvFatBinSegment, "aw"
    .hidden wrapper
#endif
    .balign 8
    .globl wrapper
wrapper:
    .long 0x466243B1, 1
    .quad wrapped_blob, 0
