/* For each setting, a shell keeps what was added in _FATPATCH_N, and later takes only that away. */
#include "deliver/hook_texts.h"

static const char *value_for(struct buffer *text, const struct setting *setting, const char *before,
                             const char *variable, const char *after) {
    const char *root = pool_format(text->pool, text->error, "%s%s%s", before, variable, after);
    const char *value = root ? setting_expand(text->pool, *setting, root, text->error) : NULL;
    text->failed |= !value;
    return value ? value : "";
}

static void put_sh(struct buffer *text, size_t n, const struct setting *setting,
                   const char *value) {
    const char *name = setting->name;
    if (setting->kind == SETTING_IS) {
        buffer_format(text,
                      "if [ -z \"${%s-}\" ]; then export %s=\"%s\" _FATPATCH_%zu=\"%s\"; fi\n",
                      name, name, value, n, value);
        return;
    }
    buffer_format(text, "export _FATPATCH_%zu=\"%s\"\n", n, value);
    if (setting->kind == SETTING_STARTS_WITH)
        buffer_format(text, "export %s=\"$_FATPATCH_%zu${%s:+:$%s}\"\n", name, n, name, name);
    else
        buffer_format(text, "export %s=\"${%s:+$%s:}$_FATPATCH_%zu\"\n", name, name, name, n);
}

static void undo_sh(struct buffer *text, size_t n, const struct setting *setting) {
    const char *name = setting->name;
    buffer_format(text, "if [ -n \"${_FATPATCH_%zu-}\" ]; then\n", n);
    buffer_format(text, "    [ \"${%s-}\" != \"$_FATPATCH_%zu\" ] || unset %s\n", name, n, name);
    if (setting->kind != SETTING_IS) {
        buffer_format(text, "    _fatpatch=\":${%s-}:\"\n", name);
        buffer_format(text, "    case $_fatpatch in *\":$_FATPATCH_%zu:\"*)\n", n);
        buffer_format(text,
                      "        _fatpatch=${_fatpatch%%\":$_FATPATCH_%zu:\"*}:"
                      "${_fatpatch##*\":$_FATPATCH_%zu:\"}\n",
                      n, n);
        buffer_format(text,
                      "        _fatpatch=${_fatpatch#:}\n        export %s=\"${_fatpatch%%:}\"\n",
                      name);
        buffer_format(text, "    esac\n");
    }
    buffer_format(text, "    unset _FATPATCH_%zu _fatpatch\nfi\n", n);
}

void hook_put_sh(struct buffer *text, struct hook_request request) {
    buffer_format(text, "# " HOOK_MARK "\n");
    for (size_t n = 0; n < request.settings->count; n++) {
        const struct setting *setting = &request.settings->items[n];
        /* Only Python can set such a name. */
        if (strchr(setting->name, '-'))
            continue;
        /* Activating twice must not add twice. */
        undo_sh(text, n, setting);
        if (!request.undoes)
            put_sh(text, n, setting, value_for(text, setting, "${", request.root_variable, "}"));
    }
}

static const char *with_backslashes(struct buffer *text, const char *value) {
    char *copy = pool_copy(text->pool, bytes_of_text(value), text->error);
    text->failed |= !copy;
    for (char *slash = copy; slash && (slash = strchr(slash, '/'));)
        *slash = '\\';
    return copy ? copy : "";
}

static void put_cmd(struct buffer *text, size_t n, const struct setting *setting,
                    const char *value) {
    const char *name = setting->name;
    if (setting->kind == SETTING_IS) {
        buffer_format(text, "@if not defined %s set \"_FATPATCH_%zu=%s\"\r\n", name, n, value);
        buffer_format(text, "@if not defined %s set \"%s=%s\"\r\n", name, name, value);
    } else if (setting->kind == SETTING_STARTS_WITH) {
        buffer_format(text, "@set \"_FATPATCH_%zu=%s;\"\r\n", n, value);
        buffer_format(text, "@set \"%s=%%_FATPATCH_%zu%%%%%s%%\"\r\n", name, n, name);
    } else {
        buffer_format(text, "@set \"_FATPATCH_%zu=;%s\"\r\n", n, value);
        buffer_format(text, "@set \"%s=%%%s%%%%_FATPATCH_%zu%%\"\r\n", name, name, n);
    }
}

static void undo_cmd(struct buffer *text, size_t n, const struct setting *setting) {
    const char *name = setting->name;
    buffer_format(text, "@if not defined _FATPATCH_%zu goto after_%zu\r\n", n, n);
    if (setting->kind == SETTING_IS)
        buffer_format(text, "@if \"%%%s%%\"==\"%%_FATPATCH_%zu%%\" set \"%s=\"\r\n", name, n, name);
    else
        buffer_format(text, "@call set \"%s=%%%%%s:%%_FATPATCH_%zu%%=%%%%\"\r\n", name, name, n);
    buffer_format(text, "@set \"_FATPATCH_%zu=\"\r\n:after_%zu\r\n", n, n);
}

void hook_put_cmd(struct buffer *text, struct hook_request request) {
    buffer_format(text, "@rem " HOOK_MARK "\r\n");
    for (size_t n = 0; n < request.settings->count; n++) {
        const struct setting *setting = &request.settings->items[n];
        const char *value = value_for(text, setting, "%", request.root_variable, "%");
        undo_cmd(text, n, setting);
        if (!request.undoes)
            put_cmd(text, n, setting, with_backslashes(text, value));
    }
}

static void put_powershell(struct buffer *text, size_t n, const struct setting *setting,
                           const char *value, char separator) {
    const char *name = setting->name;
    if (setting->kind == SETTING_IS) {
        buffer_format(text, "if (-not ${env:%s}) { ${env:%s} = $env:_FATPATCH_%zu = \"%s\" }\n",
                      name, name, n, value);
        return;
    }
    buffer_format(text, "$env:_FATPATCH_%zu = \"%s\"\n", n, value);
    if (setting->kind == SETTING_STARTS_WITH)
        buffer_format(text, "$env:%s = ($env:_FATPATCH_%zu, $env:%s", name, n, name);
    else
        buffer_format(text, "$env:%s = ($env:%s, $env:_FATPATCH_%zu", name, name, n);
    buffer_format(text, " | Where-Object { $_ }) -join '%c'\n", separator);
}

static void undo_powershell(struct buffer *text, size_t n, const struct setting *setting,
                            char separator) {
    const char *name = setting->name;
    buffer_format(text, "if ($env:_FATPATCH_%zu) {\n", n);
    buffer_format(text, "    if (${env:%s} -eq $env:_FATPATCH_%zu) { ${env:%s} = $null }\n", name,
                  n, name);
    if (setting->kind != SETTING_IS)
        buffer_format(
            text,
            "    elseif ($env:%s) { $env:%s = @($env:%s -split '%c') -ne $env:_FATPATCH_%zu "
            "-join '%c' }\n",
            name, name, name, separator, n, separator);
    buffer_format(text, "    $env:_FATPATCH_%zu = $null\n}\n", n);
}

void hook_put_powershell(struct buffer *text, struct hook_request request) {
    char separator = request.is_for_windows ? ';' : ':';
    buffer_format(text, "# " HOOK_MARK "\n");
    for (size_t n = 0; n < request.settings->count; n++) {
        const struct setting *setting = &request.settings->items[n];
        const char *value = value_for(text, setting, "${env:", request.root_variable, "}");
        undo_powershell(text, n, setting, separator);
        if (!request.undoes)
            put_powershell(text, n, setting,
                           request.is_for_windows ? with_backslashes(text, value) : value,
                           separator);
    }
}

/* On Linux the loader has read its search path by now, so that serves only Python's children. */
void hook_put_python(struct buffer *text, struct hook_request request) {
    buffer_format(text,
                  "\"\"\"Settings for an environment that is not activated. " HOOK_MARK "\"\"\"\n"
                  "import os, sys\n"
                  "SETTINGS = [\n");
    FOR_EACH (setting, request.settings)
        buffer_format(text, "    (\"%s\", %d, \"%s\"),\n", setting->name, setting->kind,
                      setting->value);
    buffer_format(
        text,
        "]\n"
        "def start():\n"
        "    for name, kind, value in SETTINGS:\n"
        "        value = value.replace(\"/\", os.sep).replace(\"" SETTING_ROOT "\", sys.prefix)\n"
        "        old = os.environ.get(name)\n"
        "        if not old:\n"
        "            os.environ[name] = value\n"
        "        elif kind != %d and value not in old.split(os.pathsep):\n"
        "            both = (value, old) if kind == %d else (old, value)\n"
        "            os.environ[name] = os.pathsep.join(both)\n"
        "        if kind == %d and hasattr(os, \"add_dll_directory\") and os.path.isdir(value):\n"
        "            os.add_dll_directory(value)\n",
        SETTING_IS, SETTING_STARTS_WITH, SETTING_ENDS_WITH);
}
