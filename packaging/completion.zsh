#compdef tfc
# Verbs and flags come from the command's help.
local end=${words[(i)--]} tfc=${~words[1]}
if ((CURRENT == 2)); then
  compadd -- ${(f)"$($tfc --help | awk '/^  [a-z]/ { print $1 }')"}
elif ((end < CURRENT)); then
  shift end words
  ((CURRENT -= end))
  _normal
elif [[ $PREFIX == -* ]]; then
  compadd -- ${(f)"$($tfc $words[2] --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p')"}
else
  _files
fi
