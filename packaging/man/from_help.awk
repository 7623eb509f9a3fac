# Turns the text of a --help into a man page. Its paragraphs are told apart by their first words.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/~/, "\\(ti", text)
    return "\\&" text
}

function add(section, roff) { body[section] = body[section] roff "\n" }

# An indented line is a term and its meaning, or without a term the rest of the last meaning.
function add_item(section, line,    is_rest) {
    is_rest = line ~ /^       /
    sub(/^ +/, "", line)
    if (!is_rest && match(line, /  +/)) {
        add(section, ".TP\n\\fB" escaped(substr(line, 1, RSTART - 1)) "\\fR")
        line = substr(line, RSTART + RLENGTH)
    } else if (!is_rest) {
        add(section, ".TP\n\\fB" escaped(line) "\\fR")
        return
    }
    add(section, escaped(line))
}

/^$/ { section = ""; next }

section == "" {
    section = sub(/^Usage: */, "") ? "SYNOPSIS" \
            : /^Commands.*:$/ ? "COMMANDS" \
            : sub(/^(Options|More options):/, "") ? "OPTIONS" \
            : sub(/^Examples?:/, "") ? "EXAMPLES" \
            : sub(/^Exit status: */, "") ? "EXIT STATUS" : "DESCRIPTION"
    if (section in body && !/^ /)
        add(section, ".PP")
    if ($0 == "")
        next
}

section == "SYNOPSIS" || section == "EXAMPLES" {
    sub(/^ +/, "")
    add(section, (section in body ? ".br\n" : "") escaped($0))
    next
}
/^ / { add_item(section, $0); next }
{ add(section, escaped($0)) }

END {
    printf ".TH %s 1 \"\" \"%s\"\n.nh\n.ad l\n", toupper(name), version
    printf ".SH NAME\n%s \\- %s\n", name, purpose
    count = split("SYNOPSIS,DESCRIPTION,COMMANDS,OPTIONS,EXIT STATUS,EXAMPLES", order, ",")
    for (i = 1; i <= count; i++) {
        if (order[i] in body)
            printf ".SH %s\n%s", order[i], body[order[i]]
    }
    print ".SH SEE ALSO"
    count = split(see_also, others, " ")
    for (i = 1; i <= count; i++)
        printf ".BR %s (1)%s\n", others[i], i < count ? "," : ""
    print ".PP\nThe full manual is installed in share/doc/fatpatch."
}
