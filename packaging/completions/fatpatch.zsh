#compdef fatpatch
# The words come from --help, so they are always those of the program that would run.
local program=${~words[1]} command=$words[2] line
local -a choices match mbegin mend
local pattern='  (#b)([a-z][a-z-]#)( [A-Z.]##|)  ##(*)'

if (( CURRENT == 2 )); then
  command=
elif [[ $PREFIX == -* ]]; then
  pattern='  ????(#b)(--[a-z-]##)( [^ ]##|)  ##(*)'
elif [[ $command != cache ]] || (( CURRENT != 3 )); then
  _files
  return
fi
for line in ${(f)"$($program $command --help 2>/dev/null)"}; do
  [[ $line == $~pattern && $match[1] != fatpatch ]] && choices+=("$match[1]:$match[3]")
done
_describe word choices
