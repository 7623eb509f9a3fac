# shellcheck shell=bash
# The words come from --help, so they are always those of the program that would run.
_fatpatch() {
    local program=${1/#\~/$HOME} typed=$2 command=${COMP_WORDS[1]} words=
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help | sed -n '/^Commands/,/^$/s/^  \([a-z-]*\).*/\1/p')"
    elif [[ $typed == -* ]]; then
        words=$("$program" "$command" --help | sed -n 's/^  .... *\(--[a-z-]*\).*/\1/p')
    elif [[ $command == cache ]] && ((COMP_CWORD == 2)); then
        words=$("$program" cache --help | sed -n 's/^  \([a-z]*\) .*  .*/\1/p')
    fi 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}
complete -o default -F _fatpatch fatpatch
