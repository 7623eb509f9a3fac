/* Bare containers, laid out so that each starts where something else ends. BLOB names a fatbin. */
#ifdef _WIN32
#define LOCAL(name) .globl name; name:
    .section .rdata, "dr"
#else
#define LOCAL(name) .globl name; .hidden name; name:
    .section .note.GNU-stack, "", @progbits
    .section .rodata
#endif

    .balign 16
LOCAL(table)
    .long 1, 2, 3, 4, 5, 6, 7, 8
LOCAL(table_end)
LOCAL(first_blob)
    .incbin BLOB
LOCAL(first_name)
    .asciz "first.."
LOCAL(second_blob)
    .incbin BLOB
LOCAL(second_name)
    .asciz "second."
LOCAL(blob_size)
    .quad first_name - first_blob
LOCAL(blob_stride)
    .quad second_blob - first_blob
    /* So that none of these lies just before the next section, where it could mean that. */
    .zero 32
