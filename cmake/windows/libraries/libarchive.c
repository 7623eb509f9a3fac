/* Takes the place of three functions of libarchive; CMakeLists.txt redirects two of them here. */
#include <archive.h>

struct archive_mstring;
struct archive_string_conv;

int archive_mstring_copy_mbs_len_l(struct archive_mstring *string, const char *text, size_t size,
                                   struct archive_string_conv *conversion);

/* A member's name must pass through as bytes, as on Linux. On Windows libarchive would turn a pax
 * header's UTF-8 into a code page, and backslashes into slashes. */
int copy_unconverted(struct archive_mstring *string, const char *text, size_t size,
                     struct archive_string_conv *conversion) {
    (void)conversion;
    return archive_mstring_copy_mbs_len_l(string, text, size, NULL);
}

struct archive_entry *keep_separators(struct archive_entry *entry) {
    return entry;
}

/* The original lies beside the table of all formats, which would need every one of them. */
void __archive_write_entry_filetype_unsupported(struct archive *archive,
                                                struct archive_entry *entry, const char *format) {
    (void)entry;
    archive_set_error(archive, -1, "%s cannot hold this kind of file", format);
}
