# The words come from --help, so they are always those of the program that would run.
function __fatpatch_words
    set -l words (commandline -opc)
    set -l pattern '^  ([a-z][a-z-]*)(?: [A-Z.]+)?  +(.*)'
    if string match -q -- '-*' (commandline -ct)
        set pattern '^  .... *(--[a-z-]+)(?: \S+)?  +(.*)'
    else if test (count $words) -gt 2; or test (count $words) = 2 -a "$words[2]" != cache
        return
    end
    $words[1] $words[2] --help 2>/dev/null | string replace -rf -- $pattern '$1\t$2'
end

complete -c fatpatch -a '(__fatpatch_words)'
complete -c fatpatch -n 'test (count (commandline -opc)) = 1' -f
