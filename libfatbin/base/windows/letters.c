/* Comparing names as Windows does: without case, and with either separator. */
#include "base/path.h"
#include "base/text.h"
#include "base/windows/win32.h"

enum {
    /* Above all characters, so that a stray byte equals only itself. */
    STRAY_BYTE = 0x110000
};

uint32_t win32_take_character(struct bytes *text, bool fold) {
    const char *start = (const char *)text->data;
    uint8_t first = text->data[0];
    int size = first < 0xC0 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    wchar_t wide[2] = {0};
    int count = size > 1 && (size_t)size <= text->size
                    ? MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, start, size, wide, 2)
                    : 0;
    *text = bytes_from(*text, count ? (size_t)size : 1);
    if (first < 0x80)
        return !fold ? first : first == '\\' ? '/' : is_letter(first) ? first & ~0x20U : first;
    if (!count)
        return STRAY_BYTE + (uint32_t)first;
    /* File systems fold only what fits in one unit. */
    if (count == 2)
        return 0x10000 + ((wide[0] & 0x3FFU) << 10 | (wide[1] & 0x3FFU));
    if (fold)
        LCMapStringEx(LOCALE_NAME_INVARIANT, LCMAP_UPPERCASE, wide, 1, wide, 1, NULL, NULL, 0);
    return wide[0];
}

bool path_bytes_equal(struct bytes a, struct bytes b) {
    while (a.size && b.size) {
        if (win32_take_character(&a, true) != win32_take_character(&b, true))
            return false;
    }
    return a.size == b.size;
}
